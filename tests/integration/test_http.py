"""A real service and Redis, with a hand-made model and no worker."""

import base64
import socket

import bentoml
import httpx
import pytest

from tests.support.pictures import noise, swatch, write_files, zipped
from tests.support.processes import environment, everclass, serving
from tests.support.service import own_settings, publish_colours
from tests.support.uploads import files_of

KEY = "a key for tests"


@pytest.fixture(scope="module")
def settings(redis_server, tmp_path_factory):
    return own_settings(redis_server, tmp_path_factory.mktemp("service"))


@pytest.fixture(scope="module")
def http(settings):
    publish_colours(settings)
    with (
        serving(settings, api_key=KEY, max_upload_bytes=100_000) as url,
        httpx.Client(base_url=url, headers={"Authorization": f"Bearer {KEY}"}) as client,
    ):
        yield client


def state(http, settings):
    files = sorted(settings.work_dir.parent.glob("blobs/*/*/??/*"))
    assert files
    lists = ("batches", "jobs", "classes?unused=true", "log")
    return files, [http.get(f"/v1/{name}").json() for name in lists]


def test_an_image_as_the_body(http):
    answer = http.post("/v1/classify?top_k=2", content=swatch("green")).json()
    (prediction,) = answer["predictions"]
    assert (answer["model_version"], prediction["label"], prediction["class_id"]) == (1, "green", 2)
    assert prediction["confidence"] > 0.99
    assert [guess["label"] == "green" for guess in prediction["top"]] == [True, False]


def test_many_files_are_answered_in_order(http):
    colours = ["blue", "red", "green"] * 4
    files = [("files", (f"{n}.jpg", swatch(each), "text/plain")) for n, each in enumerate(colours)]
    predictions = http.post("/v1/classify", files=files).json()["predictions"]
    assert [each["label"] for each in predictions] == colours
    assert [each["name"] for each in predictions] == [f"{n}.jpg" for n in range(12)]


def test_images_as_base64_in_json(http):
    red, green, blue = (swatch(colour) for colour in ("red", "green", "blue"))
    images = [
        base64.encodebytes(red).decode(),
        f"data:image/png;base64,{base64.b64encode(green).decode()}",
        {"name": "b.png", "data": base64.urlsafe_b64encode(blue).decode().rstrip("=")},
    ]
    answer = http.post("/v1/classify", json={"images": images, "top_k": 1}).json()
    assert [(each["name"], each["label"], len(each["top"])) for each in answer["predictions"]] == [
        ("image-0", "red", 1),
        ("image-1", "green", 1),
        ("b.png", "blue", 1),
    ]
    answer = http.post("/v1/classify", json={"image": images[0]}).json()
    assert answer["predictions"][0]["label"] == "red"


@pytest.mark.parametrize(
    ("call", "body", "words"),
    [
        ("POST /v1/classify?topk=1", {"content": swatch("red")}, "did you mean `top_k`?"),
        ("POST /v1/classify?size=2", {"content": swatch("red")}, "no parameter 'size'"),
        ("POST /v1/classify", {"files": {"files": swatch("red")}, "data": {"topK": 1}}, "`top_k`"),
        ("POST /v1/classify", {"json": {"imgs": []}}, "did you mean `images`?"),
        ("POST /v1/classify", {"json": {"images": [{"data": "", "nam": "a"}]}}, "`name`"),
        ("POST /v1/batches?label=a&dryrun=true", {"content": noise(1)}, "`dry_run`"),
        ("GET /v1/jobs?limit=1&page=2", {}, "use one of cursor, limit, order"),
        ("GET /v1/status?a%0D%0Ab=1", {}, "no parameter 'a\\r\\nb'"),
        ("PATCH /v1/classes/1", {"json": {"label": "a", "metdata": {}}}, "`metadata`"),
        ("POST /v1/rebuild", {"json": {"recipie": "x"}}, "`recipe`"),
        ("POST /v1/models/1/promote", {"json": {"dry_run": True}}, "options go in the URL"),
    ],
)
def test_an_unknown_name_is_refused_with_the_nearest(http, settings, call, body, words):
    before = state(http, settings)
    response = http.request(*call.split(), **body)
    assert response.status_code == 422
    assert words in response.json()["error"]["message"]
    assert state(http, settings) == before


def test_bentomls_own_client(http, tmp_path):
    write_files(tmp_path, {"a.png": swatch("blue")})
    with bentoml.SyncHTTPClient(str(http.base_url), token=KEY) as client:
        answer = client.classify(files=[tmp_path / "a.png"], top_k=1)
    assert [guess["label"] for guess in answer["predictions"][0]["top"]] == ["blue"]


def test_a_url_in_place_of_a_file_is_not_fetched(http):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/a.png"
        assert http.post("/v1/classify", files={"files": (None, url)}).status_code == 422
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "code"),
    [
        ("POST", "/v1/classify", b"text", 422, "bad_image"),
        ("POST", "/v1/classify", b"", 422, "bad_image"),
        ("POST", "/v1/classify?top_k=0", noise(0), 422, "bad_request"),
        ("POST", "/v1/classify", b'{"images": ["http://127.0.0.1/a.png"]}', 422, "bad_image"),
        ("POST", "/v1/classify", b'{"images": 3}', 422, "bad_request"),
        ("POST", "/v1/classify", b'{"images": []}', 422, "no_image"),
        ("POST", "/v1/classify", b'{"images": [' + b"0," * 60_000 + b"0]}", 413, "too_large"),
        ("POST", "/v1/batches?encoding=klingon", noise(0), 422, "bad_encoding"),
        (
            "POST",
            "/v1/batches",
            zipped({"a/x/1": noise(1), "b/x/1": noise(2)}),
            422,
            "ambiguous_label",
        ),
        ("POST", "/v1/batches", zipped({"a/1": noise(1), "labels.csv": b""}), 422, "unread_labels"),
        ("GET", "/v1/classify", b"", 405, "method_not_allowed"),
        ("POST", "/v1/batches", noise(0), 422, "nothing_usable"),
        ("POST", "/v1/batches", zipped({}), 422, "nothing_usable"),
        ("POST", "/v1/batches", zipped({"a/b.txt": b"text"}), 422, "nothing_usable"),
        ("POST", "/v1/batches?label=%20", noise(0), 422, "bad_label"),
        ("POST", "/v1/batches?label=a&split=val", noise(0), 422, "bad_request"),
        ("POST", "/v1/batches?label=a", bytes(100_001), 413, "too_large"),
        ("GET", "/v1/jobs/99", b"", 404, "not_found"),
        ("GET", "/v1/models/first", b"", 422, "bad_request"),
        ("POST", "/v1/models/rollback", b"", 409, "nothing_to_roll_back"),
        ("POST", "/v1/jobs/1/cancel", b"", 409, "job_ended"),
        ("POST", "/v1/jobs/1/retry", b"", 409, "batch_in_use"),
        ("GET", "/v1/nothing", b"", 404, "not_found"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_request_is_explained_and_changes_nothing(
    http, settings, method, path, body, status, code
):
    before = state(http, settings)
    response = http.request(method, path, content=body)
    assert (response.status_code, response.json()["error"]["code"]) == (status, code)
    assert state(http, settings) == before


def test_a_body_of_unstated_length_meets_the_same_limit(http):
    assert http.post("/v1/batches", content=(bytes(1000) for _ in range(101))).status_code == 413


def test_an_upload_is_stored_and_listed_page_by_page(http, blobs, index):
    files = {"pear/1.png": noise(1), "pear/2.png": noise(1), "pear/notes.txt": b"text"}
    response = http.post("/v1/batches", content=zipped(files))
    batch = response.json()
    assert (response.status_code, batch["classes"], batch["duplicates"]) == (202, {"pear": 1}, 1)
    assert [each["name"] for each in batch["skipped"]] == ["pear/notes.txt"]
    assert [blobs.get(each) for each in index.batch_images(2, held_out=False).all()] == [noise(1)]
    assert http.get(f"/v1/jobs/{batch['job']}").json()["state"] == "queued"
    assert batch.pop("found") == [{"label": "pear", "train": 2, "test": 0}]
    assert [each["format"] for each in batch.pop("sources")] == ["folders"]
    assert (batch.pop("dry_run"), batch.pop("warnings")) == (False, [])
    assert (batch.pop("expect"), batch.pop("job_warnings")) == (None, [])
    assert [each["name"].partition("/")[0] for each in batch.pop("duplicate_files")] == ["pear"]
    first = http.get("/v1/batches?limit=1").json()
    assert http.get(f"/v1/batches?cursor={first['next']}").json() == {
        "items": [batch],
        "next": None,
    }


def test_a_dry_run_shows_how_the_upload_is_read_and_stores_nothing(http, settings, tmp_path):
    table = "file,kind,colour,split\na,西瓜,x,train\nb,fig,y,train\nc,fig,y,val".encode("gbk")
    files = files_of("images/a.png images/b.png images/c.png", {"t.csv": table})
    command = ("upload", write_files(tmp_path, files), "--dry-run", "--url", http.base_url)
    before, env = state(http, settings), environment(api_key=KEY)

    assert "name one as `--label-column`" in everclass(*command, env=env).stderr
    shown = everclass(*command, "--label-column", "kind", "--encoding", "gbk", env=env).stdout
    assert "3 images of 2 classes would be accepted" in shown
    assert "from t.csv (table; column kind; split by split; ignored: colour)" in shown
    assert [line.split() for line in shown.splitlines()[-2:]] == [
        ["fig", "1", "1"],
        ["西瓜", "1", "0"],
    ]

    response = http.post("/v1/batches?dry_run=true&label_column=kind", content=zipped(files))
    assert (response.status_code, response.json()["id"]) == (200, 0)
    assert [each["code"] for each in response.json()["warnings"]] == ["encoding"]
    assert state(http, settings) == before


def test_the_key_guards_v1_but_not_the_probes(http):
    for headers in ({}, {"Authorization": "Bearer wrong"}):
        response = httpx.post(http.base_url.join("/v1/classify"), headers=headers)
        assert (response.status_code, response.json()["error"]["code"]) == (401, "unauthorized")
    assert httpx.get(http.base_url.join("/livez")).status_code == 200
    assert "everclass_model_version 1.0" in httpx.get(http.base_url.join("/metrics")).text


@pytest.mark.parametrize("document", ["/openapi.json", "/docs.json"])
def test_openapi_describes_every_route(http, document):
    paths = http.get(document).json()["paths"]
    assert paths.keys() >= {
        *("/v1/classify", "/v1/classes", "/v1/status", "/metrics", "/livez", "/readyz"),
        *("/v1/batches", "/v1/batches/{id}"),
        *("/v1/jobs", "/v1/jobs/{id}", "/v1/jobs/{id}/cancel", "/v1/jobs/{id}/retry"),
        *("/v1/models", "/v1/models/current", "/v1/models/rollback"),
        *("/v1/models/{version}", "/v1/models/{version}/promote"),
    }
    assert all(each["description"] for path in paths.values() for each in path.values())
    assert "application/zip" in paths["/v1/batches"]["post"]["requestBody"]["content"]


def test_openapi_gives_each_schema_a_title_of_its_own(http):
    schemas = http.get("/openapi.json").json()["components"]["schemas"]
    assert len({schema["title"] for schema in schemas.values()}) == len(schemas)


def test_the_command_asks_about_a_test_folder_and_names_doubtful_labels(http, tmp_path):
    table = {"labels.csv": "file,label\na.jpg,RED\nb.jpg,NA"}
    folder = write_files(tmp_path / "test", files_of("a.jpg b.jpg", table))

    def upload(*flags):
        env = environment(url=str(http.base_url), api_key=KEY)
        return everclass("upload", folder, "--dry-run", *flags, env=env)

    assert "`--split test`" in upload().stderr
    told = upload("--split", "train").stderr
    assert "'RED' as 'red'" in told
    assert "`--literal-labels`" in told
    assert "2 images of 2 classes" in upload("--split", "test", "--literal-labels").stdout

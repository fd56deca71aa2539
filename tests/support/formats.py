"""An upload for each format, laid out as that format's own description has it.

A result has a word for each image: its label, with `?` if it is a test image, or `-` for none.
"""

from tests.support.uploads import json_lines

FLAT = "images/a.jpg images/b.jpg images/c.jpg"
KAGGLE = "train/1.jpg train/2.jpg test/1.jpg test/2.jpg"
FOOD = "images/pear/1.jpg images/fig/2.jpg images/pear/3.jpg"


def choice(*labels, name="choice", **more):
    result = {"from_name": name, "to_name": "image", "type": "choices"}
    return {"result": [result | {"value": {"choices": labels}}], "was_cancelled": False} | more


def task(image, *annotations):
    return {"id": 1, "data": {"image": image}, "annotations": annotations, "predictions": []}


def vertex(name, use, **annotation):
    uses = {"aiplatform.googleapis.com/ml_use": use}
    return {"imageGcsUri": f"gs://bucket/{name}", "dataItemResourceLabels": uses} | annotation


def ground_truth(name, value, **metadata):
    return {"source-ref": f"s3://bucket/in/{name}", "job": value, "job-metadata": metadata}


def cvat(*images):
    meta = "<meta><task><labels><label><name>unused</name></label></labels></task></meta>"
    head = '<?xml version="1.0" encoding="utf-8"?>\n<annotations><version>1.1</version>'
    return f"{head}{meta}{''.join(images)}</annotations>"


def coco(*annotations):
    return {
        "images": [{"id": 7, "file_name": "a.jpg"}, {"id": 8, "file_name": "b.jpg"}],
        "categories": [{"id": 1, "name": "pear"}, {"id": 2, "name": "fig"}],
        "annotations": annotations,
    }


FORMATS = {
    "kaggle-numbered-images": (
        KAGGLE,
        {
            "trainLabels.csv": "id,label\n1,pear\n2,fig",
            "sampleSubmission.csv": "id,label\n1,x\n2,x",
        },
        "pear fig - -",
    ),
    "kaggle-test-table-without-the-label": (
        KAGGLE,
        {
            "train.csv": "id,site,target\n1,north,0\n2,south,1",
            "test.csv": "id,site\n1,north\n2,east",
        },
        "0 1 - -",
    ),
    "kaggle-test-table-with-blank-labels": (
        KAGGLE,
        {
            "train.csv": "image,label\n1.jpg,pear\n2.jpg,fig",
            "test.csv": "image,label\n1.jpg,\n2.jpg,",
        },
        "pear fig - -",
    ),
    "kaggle-list-of-test-files": (
        KAGGLE,
        {
            "Training_set.csv": "filename,label\n1.jpg,pear\n2.jpg,fig",
            "Testing_set.csv": "filename\n1.jpg\n2.jpg",
        },
        "pear fig - -",
    ),
    "kaggle-class-folders-and-a-submission": (
        "train/pear/1.png train/fig/2.png test/3.png",
        {"sample_submission.csv": "file,species\n3.png,pear"},
        "pear fig -",
    ),
    "kaggle-class-folders-and-a-blank-test-table": (
        "train/pear/1.png train/fig/2.png test/more/3.png",
        {"test.csv": "id,label\n3,"},
        "pear fig -",
    ),
    "kaggle-test-table-with-placeholders": (
        KAGGLE,
        {"train.csv": "id,label\n1,-1\n2,1", "test.csv": "id,label\n1,-1\n2,-1"},
        "- 1 - -",
    ),
    "kaggle-map-of-numbers": (
        FLAT,
        {
            "train.csv": "image_id,label\na.jpg,1\nb.jpg,0",
            "label_num_to_disease_map.json": {"0": "fig", "1": "pear"},
        },
        "pear fig -",
    ),
    "kaggle-one-hot": (
        FLAT,
        {"train.csv": "image_id,pear,fig\na,1.0,0.0\nb,0,1\nc,1,1"},
        "pear fig -",
    ),
    "kaggle-heading-among-others": (
        FLAT,
        {"meta.csv": "lesion_id,image_id,dx,age\nL1,a,pear,30\nL2,b,fig,40\nL3,c,fig,50"},
        "pear fig fig",
    ),
    "a-missing-first-image": (
        FLAT,
        {"labels.csv": "id,label\ngone,fig\na,pear\nb,fig"},
        "pear fig -",
    ),
    "a-number-beside-its-name": (
        FLAT,
        {"t.csv": "file,class_id,label_name\na,1,pear\nb,0,fig"},
        "pear fig -",
    ),
    "pandas-index": (FLAT, {"t.csv": ",file,fruit\n0,a.jpg,pear\n1,b.jpg,fig"}, "pear fig -"),
    "zeros-dropped": ("x/001.jpg x/002.jpg", {"t.csv": "id,label\n1,pear\n2,fig"}, "pear fig"),
    "sizes-beside-labels": (
        FLAT,
        {"labels.csv": "file,label\na,pear\nb,fig", "exif.csv": "file,camera\na,x\nb,y"},
        "pear fig -",
    ),
    "a-table-for-each-split": (
        "1/a.jpg 1/b.jpg 1/c.jpg",
        {"train.csv": "file,label\na,pear\nb,fig", "dev.tsv": "file\tlabel\nc\tfig"},
        "pear fig fig?",
    ),
    "a-table-in-each-class-folder": (
        "Images/00000/1.png Images/00001/1.png",
        {
            f"Images/0000{n}/GT-0000{n}.csv": f"Filename;Width;Roi.X1;ClassId\n1.png;29;5;{n}"
            for n in (0, 1)
        },
        "0 1",
    ),
    "a-split-column": (
        FLAT,
        {"t.csv": "file,fruit,data set\na,pear,Train\nb,fig,valid\nc,fig,PublicTest"},
        "pear fig? fig?",
    ),
    "a-split-flag": (
        FLAT,
        {"t.csv": "path,label,is_valid\na,pear,False\nb,fig,True"},
        "pear fig? -",
    ),
    "a-table-of-splits-alone": (
        FOOD,
        {"splits.csv": "file,split\n1.jpg,train\n2.jpg,train\n3.jpg,test"},
        "pear fig pear?",
    ),
    "a-column-beats-a-folder": (
        KAGGLE,
        {"t.csv": "file,label,split\ntrain/1.jpg,a,test\ntest/1.jpg,a,train"},
        "a? - a -",
    ),
    "a-table-for-one-split": (
        "train/pear/1.jpg train/fig/1.jpg val/1.jpg test/1.jpg",
        {"val.csv": "file,label\n1.jpg,fig"},
        "pear fig fig? -",
    ),
    "a-download-with-a-table-for-odd-labels": (
        "train/pear/1.jpg train/a_b/2.jpg test/a_b/3.jpg test/pear/4.jpg",
        {"labels.csv": "file,label,split\ntrain/a_b/2.jpg,a/b,train\ntest/a_b/3.jpg,a/b,test"},
        "pear a/b a/b? pear?",
    ),
    "a-download-with-a-table-for-all": (
        "train/_/1.jpg train/_/2.jpg test/train/3.jpg",
        {
            "labels.csv": "file,label,split\ntrain/_/1.jpg,..,train\n"
            'train/_/2.jpg,"a,b",train\ntest/train/3.jpg,train,test'
        },
        ".. a,b train?",
    ),
    "hugging-face-csv": (
        "data/train/1.jpg data/validation/1.jpg",
        {
            "data/train/metadata.csv": "file_name,text,label\n1.jpg,A ripe one,pear",
            "data/validation/metadata.csv": "file_name,text,label\n1.jpg,A green one,fig",
        },
        "pear fig?",
    ),
    "hugging-face-json-lines": (
        FLAT,
        {
            "metadata.jsonl": json_lines(
                {"file_name": "images/a.jpg", "label": 0},
                {"file_name": "images/b.jpg", "label": [1]},
                {"file_name": "images/c.jpg", "label": None},
            )
        },
        "0 1 -",
    ),
    "json-by-file": (FLAT, {"x.json": {"a.jpg": "pear", "b.jpg": "fig"}}, "pear fig -"),
    "json-labels-by-file": (FLAT, {"labels.json": {"a.jpg": "pear", "b.jpg": "fig"}}, "pear fig -"),
    "json-by-split": (
        FLAT,
        {
            "x.json": {
                "train": [{"file": "a", "label": "pear"}],
                "test": [{"file": "b", "label": "fig"}],
            }
        },
        "pear fig? -",
    ),
    "roboflow-multi-class": (
        "train/a_jpg.rf.1f.jpg train/b_jpg.rf.2e.jpg train/c.jpg valid/d.jpg",
        {
            "train/_classes.csv": "filename, Unlabeled, size, fig\na_jpg.rf.1f.jpg, 0, 1, 0\n"
            "b_jpg.rf.2e.jpg, 1, 0, 0\nc.jpg, 0, 1, 1",
            "valid/_classes.csv": "filename, fig\nd.jpg, 1",
            "README.roboflow.txt": "This dataset was exported via roboflow.com",
        },
        "size - - fig?",
    ),
    "label-studio-json": (
        [*FLAT.split(), "images/d e.jpg"],
        {
            "project-1-at-2024.json": [
                task(
                    "/data/upload/1/0a1b2c3d-a.jpg", choice("pear"), choice("x", was_cancelled=True)
                ),
                task("/data/local-files/?d=set/images/b.jpg", choice("pear"), choice("fig")),
                task("s3://bucket/c.jpg"),
                task(
                    "https://host/d%20e.jpg?Expires=1",
                    choice("x"),
                    choice("fig", ground_truth=True),
                ),
            ]
        },
        "pear - - fig",
    ),
    "label-studio-json-min": (
        FLAT,
        {
            "export.json": [
                {"image": "/data/upload/1/a.jpg", "id": 1, "fruit": "pear", "annotation_id": 1},
                {
                    "image": "/data/upload/1/b.jpg",
                    "id": 2,
                    "fruit": {"choices": ["pear", "fig"]},
                    "annotation_id": 2,
                },
            ]
        },
        "pear - -",
    ),
    "label-studio-csv": (
        FLAT,
        {
            "export.csv": "annotation_id,annotator,created_at,fruit,id,image,lead_time\n"
            "1,1,2024,pear,1,/data/upload/1/0a1b2c3d-a.jpg,2.5\n2,1,2024,fig,2,/data/b.jpg,2\n"
            "3,2,2024,pear,2,/data/b.jpg,1"
        },
        "pear - -",
    ),
    "cvat-for-images": (
        "images/Train/a.jpg images/Test/a.jpg images/Train/c.jpg",
        {
            "annotations.xml": cvat(
                '<image id="0" name="a.jpg" subset="Train"><tag label="pear"/></image>',
                '<image id="1" name="a.jpg" subset="Test"><tag label="fig"/>'
                '<box label="x"/></image>',
                '<image id="2" name="c.jpg" subset="Train"></image>',
            )
        },
        "pear fig? -",
    ),
    "cvat-imagenet": ("pear/1.jpg fig/2.jpg no_label/3.jpg", {}, "pear fig -"),
    "datumaro": (
        "images/train/a.jpg images/val/a.jpg",
        {
            f"annotations/{split}.json": {
                "categories": {"label": {"labels": [{"name": "pear"}, {"name": "fig"}]}},
                "items": [{"id": "a", "annotations": [{"type": "label", "label_id": at}]}],
            }
            for at, split in enumerate(["train", "val"])
        },
        "pear fig?",
    ),
    "coco": (
        FLAT,
        {"x.json": coco({"image_id": 7, "category_id": 1}, {"image_id": 8, "category_id": 2})},
        "pear fig -",
    ),
    "fiftyone-numbers": (
        FLAT,
        {"labels.json": {"classes": ["fig", "pear"], "labels": {"a": 1, "b": 0, "c": None}}},
        "pear fig -",
    ),
    "fiftyone-confidences": (
        FLAT,
        {
            "labels.json": {
                "classes": None,
                "labels": {
                    "a": {"label": "pear", "confidence": 0.9},
                    "b": ["fig"],
                    "c": ["fig", "pear"],
                },
            }
        },
        "pear fig -",
    ),
    "fiftyone-directory-tree": ("pear/1.jpg fig/1.jpg _unlabeled/1.jpg", {}, "pear fig -"),
    "fiftyone-dataset": (
        "data/a.jpg data/b.jpg",
        {
            "metadata.json": {"name": "fruit", "sample_fields": []},
            "samples.json": {
                "samples": [
                    {
                        "filepath": f"data/{name}.jpg",
                        "tags": [tag],
                        "ground_truth": {"_cls": "Classification", "label": label},
                        "guess": {"_cls": "Classification", "label": "x"},
                    }
                    for name, tag, label in (("a", "train", "pear"), ("b", "validation", "fig"))
                ]
            },
        },
        "pear fig?",
    ),
    "vertex-csv": (
        f"{FLAT} images/d.jpg",
        {
            "import.csv": "gs://b/a.jpg,pear\nVALIDATION,gs://b/b.jpg,fig\n"
            "training,gs://b/c.jpg\nUNASSIGNED,gs://b/d.jpg,fig,pear"
        },
        "pear fig? - -",
    ),
    "vertex-json-lines": (
        FLAT,
        {
            "data-00001-of-00001.jsonl": json_lines(
                vertex("a.jpg", "training", classificationAnnotation={"displayName": "pear"}),
                vertex("b.jpg", "test", classificationAnnotations=[{"displayName": "fig"}]),
                vertex("c.jpg", "training"),
            )
        },
        "pear fig? -",
    ),
    "sagemaker-lists": (
        FLAT,
        {
            "train_lst/x.lst": "5\t1.000000\ta.jpg\n9\t0.000000\tb.jpg",
            "validation_lst/x.lst": "2\t1\tc.jpg",
        },
        "1 0 1?",
    ),
    "sagemaker-list-by-im2rec": (
        FOOD,
        {
            "x_train.lst": "0\t1.000000\tpear/1.jpg\n1\t0.000000\tfig/2.jpg",
            "x_val.lst": "2\t1.000000\tpear/3.jpg",
        },
        "pear fig pear?",
    ),
    "sagemaker-ground-truth": (
        FLAT,
        {
            "output.manifest": json_lines(
                ground_truth("a.jpg", 0, **{"class-name": "pear"}),
                ground_truth("b.jpg", [3], **{"class-map": {"3": "fig"}}),
                {"source-ref": "s3://bucket/in/c.jpg", "job-metadata": {"failure-reason": "x"}},
            )
        },
        "pear fig -",
    ),
    "sagemaker-augmented-manifest": (
        FLAT,
        {
            "train.manifest": json_lines(
                {"source-ref": "s3://b/a.jpg", "class": "0"},
                {"source-ref": "s3://b/b.jpg", "class": "[0, 1]"},
            )
        },
        "0 1 -",
    ),
    "imagenet-lists": (
        "train/n01440764/1.JPEG train/n01443537/2.JPEG val/3.JPEG test/4.JPEG",
        {
            "meta/train.txt": "n01440764/1.JPEG 0\nn01443537/2.JPEG 1",
            "meta/val.txt": "3.JPEG 1",
            "meta/test.txt": "4.JPEG -1",
        },
        "n01440764 n01443537 n01443537? -",
    ),
    "imagenet-synsets": (
        "train/n01440764/1.JPEG train/n01443537/2.JPEG val/3.JPEG",
        {
            "val.txt": "3.JPEG 1",
            "synset_words.txt": "n01440764 tench, Tinca tinca\nn01443537 goldfish",
        },
        "n01440764 n01443537 n01443537?",
    ),
    "list-and-class-names": (
        "images/1.jpg images/2.jpg",
        {"train.txt": "1 1\n2 0", "synsets.txt": "fig\npear"},
        "pear fig",
    ),
    "classes-counted-from-one": (
        FLAT,
        {"train.txt": "a.jpg 2\nb.jpg 1", "classes.txt": "fig\npear"},
        "pear fig -",
    ),
    "list-with-spaces": (
        ["x/a b.jpg", "x/c.jpg"],
        {"list.txt": "x/a b.jpg red pear\nx/c.jpg fig"},
        "red pear fig",
    ),
    "list-with-fine-and-coarse-classes": (
        "train/fruit/pear/1.jpg train/fruit/pear/2.jpg train/fruit/fig/3.jpg val/fruit/fig/4.jpg",
        {
            "train.txt": "train/fruit/pear/1.jpg, 1, 0\ntrain/fruit/pear/2.jpg, 1, 0\n"
            "train/fruit/fig/3.jpg, 0, 0",
            "classes.csv": "Class Name,Class ID,Coarse Name,Coarse ID\n"
            "Fig,0,fruit,0\nPear,1,fruit,0",
        },
        "Pear Pear Fig fig?",
    ),
    "tiny-imagenet": (
        "t/train/n01/images/n01_0.JPEG t/train/n02/images/n02_0.JPEG "
        "t/val/images/val_0.JPEG t/test/images/test_0.JPEG",
        {
            "t/wnids.txt": "n01\nn02",
            "t/words.txt": "n01\tpear\nn02\tfig",
            "t/train/n01/n01_boxes.txt": "n01_0.JPEG\t0\t10\t63\t58",
            "t/val/val_annotations.txt": "val_0.JPEG\tn02\t0\t32\t44\t62",
        },
        "n01 n02 n02? -",
    ),
    "food-101": (
        FOOD,
        {
            "meta/classes.txt": "fig\npear",
            "meta/labels.txt": "Fig\nPear",
            "meta/train.txt": "pear/1\nfig/2",
            "meta/test.txt": "pear/3",
            "meta/train.json": {"pear": ["pear/1"], "fig": ["fig/2"]},
            "meta/test.json": {"pear": ["pear/3"]},
        },
        "pear fig pear?",
    ),
    "a-list-of-test-images-alone": (
        FOOD,
        {"TestImages.txt": "pear/3.jpg", "labels.txt": "Fig\nPear"},
        "pear fig pear?",
    ),
    "cub-200": (
        FOOD,
        {
            "images.txt": "1 pear/1.jpg\n2 fig/2.jpg\n3 pear/3.jpg",
            "image_class_labels.txt": "1 1\n2 2\n3 1",
            "train_test_split.txt": "1 1\n2 1\n3 0",
            "classes.txt": "1 001.Pear\n2 002.Fig",
            "bounding_boxes.txt": "1 60.0 27.0 325.0 304.0",
        },
        "001.Pear 002.Fig 001.Pear?",
    ),
    "pascal-voc": (
        "JPEGImages/a.jpg JPEGImages/b.jpg JPEGImages/c.jpg",
        {
            "Annotations/a.xml": "<annotation><filename>a.jpg</filename></annotation>",
            "ImageSets/Main/pear_train.txt": "a  1\nc  1",
            "ImageSets/Main/fig_train.txt": "a -1\nc  1",
            "ImageSets/Main/fig_val.txt": "b  1",
            "ImageSets/Main/fig_trainval.txt": "a -1\nb  1\nc  1",
            "ImageSets/Main/trainval.txt": "a\nb\nc",
        },
        "pear fig? -",
    ),
    "notes-beside-class-folders": (
        FOOD,
        {
            "notes.txt": "Taken on Monday.\nRetake 1.jpg soon.\nBy phone.",
            "images/pear/1.txt": "A pear",
            "dataset-metadata.json": {"title": "x"},
        },
        "pear fig pear",
    ),
}

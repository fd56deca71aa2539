"""Posts each notification to EVERCLASS_WEBHOOK_URL, signed as Standard Webhooks describes."""

import logging
import threading
from datetime import timedelta
from email.utils import mktime_tz, parsedate_tz
from http import HTTPStatus

import httpx
from standardwebhooks import Webhook

from everclass_core.index.transactions.index import Index
from everclass_core.records.log import Notification
from everclass_core.records.record import utc_now
from everclass_core.settings import Settings

log = logging.getLogger(__name__)

GIVE_UP_AFTER = timedelta(days=1)
_TIMEOUT_SECONDS = 15
_SHORTEST_WAIT_SECONDS, _LONGEST_WAIT_SECONDS = 1, 3600


class WebhookSender:
    def __init__(
        self, settings: Settings, index: Index, gone: threading.Event | None = None
    ) -> None:
        """`gone` is shared by a worker's senders, so that one 410 stops them all."""
        assert settings.webhook_secret is not None
        self._url = str(settings.webhook_url)
        self._signer = Webhook(settings.webhook_secret.get_secret_value())
        self._namespace = settings.namespace
        self._index = index
        self._gone = gone or threading.Event()
        # httpx logs each URL, and a webhook's often has a token in it.
        logging.getLogger("httpx").setLevel(logging.WARNING)

    def send_due(self) -> None:
        """Posts those that are due. A failed one waits as long again as it has already."""
        index = self._index
        while number := index.deliveries.take(len(index.notifications), 4 * _TIMEOUT_SECONDS):
            notification = index.notifications.find(number)
            age = utc_now() - notification.timestamp if notification else GIVE_UP_AFTER
            if notification is None or age >= GIVE_UP_AFTER:
                log.error("Notification %d was not delivered within a day, and is dropped", number)
            elif not self._gone.is_set() and (failure := self._post(notification)):
                log.warning("The webhook did not take notification %d: %s", number, failure)
                wait = min(max(age.total_seconds(), _SHORTEST_WAIT_SECONDS), _LONGEST_WAIT_SECONDS)
                index.deliveries.postpone(number, wait)
                continue
            index.deliveries.finish(number)

    def _post(self, notification: Notification) -> str | None:
        """Posts one, and gives a cause if it must be tried again. No redirect is followed."""
        names = dict.fromkeys(("classifier", "namespace"), self._namespace)
        named = notification.but(data=notification.data | names)
        body, now = named.model_dump_json(exclude={"id"}), utc_now()
        headers = {
            "Content-Type": "application/json",
            "webhook-id": notification.id,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": self._signer.sign(notification.id, now, body),
        }
        try:
            with httpx.stream(
                "POST", self._url, content=body, headers=headers, timeout=_TIMEOUT_SECONDS
            ) as reply:
                if reply.is_success:
                    return None
        except httpx.HTTPError as error:
            return type(error).__name__
        if reply.status_code == HTTPStatus.GONE:
            self._gone.set()
            log.error(
                "The webhook answered 410, so this worker sends no more until it is restarted"
            )
            return None
        if (seconds := _retry_after(reply)) > 0:
            self._index.deliveries.pause(min(seconds, GIVE_UP_AFTER.total_seconds()))
        return f"HTTP {reply.status_code}"


def _retry_after(reply: httpx.Response) -> float:
    """The seconds to wait, whether the header gives them or a date. It is 0 if it gives neither."""
    text = reply.headers.get("retry-after", "")
    if text.isascii() and text.isdigit():
        return float(text)
    try:
        return mktime_tz(date) - utc_now().timestamp() if (date := parsedate_tz(text)) else 0
    except (ValueError, OverflowError):
        return 0

"""Objects in Cloud Storage, by its JSON API."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

from ..errors import InvalidError, TransientError, classify
from ..gcp.api import GcpApi
from ..gcp.errors import RULES
from ..step import Pause

# A multiple of 256 KiB, as a resumable upload demands.
_CHUNK = 16 << 20


@dataclass(frozen=True)
class Stored:
    url: str
    generation: str
    checksum: str


class Storage(GcpApi):
    def files(self, url: str) -> dict[str, Stored]:
        """What is below that folder, by relative path. Nothing, if the bucket does not exist."""
        bucket, folder = _split(url)
        prefix = f"{folder}/" if folder else ""
        files: dict[str, Stored] = {}
        token = None
        while page := self.get(f"storage/v1/b/{bucket}/o", prefix=prefix, pageToken=token):
            for item in page.get("items", []):
                # A composed object has no MD5.
                checksum = item.get("md5Hash") or item["crc32c"]
                stored = Stored(f"gs://{bucket}/{item['name']}", item["generation"], checksum)
                files[item["name"].removeprefix(prefix)] = stored
            if not (token := page.get("nextPageToken")):
                break
        # TensorFlow marks each folder with an empty object.
        return {path: stored for path, stored in files.items() if path and path[-1] != "/"}

    def upload(self, path: Path, url: str, md5: str, pause: Pause) -> None:
        """The object appears only if all of it has arrived, with that checksum."""
        bucket, name = _split(url)
        start = self._url(f"storage/v1/b/{bucket}/o").replace("/storage/v1/", "/upload/storage/v1/")
        query = {"uploadType": "resumable", "ifGenerationMatch": 0}
        answer = self._raw("POST", start, params=query, json={"name": name, "md5Hash": md5})
        session, size, sent = answer.headers["Location"], path.stat().st_size, 0
        with path.open("rb") as file:
            while True:
                file.seek(sent)
                chunk = file.read(min(_CHUNK, size - sent))
                if size and not chunk:
                    raise InvalidError(f"{path} changed while it was being uploaded. Run again.")
                span = f"{sent}-{sent + len(chunk) - 1}" if chunk else "*"
                headers = {"Content-Range": f"bytes {span}/{size}"}
                answer = self._raw("PUT", session, data=chunk, headers=headers)
                if answer.status_code != 308:
                    return
                kept = answer.headers.get("Range")
                sent = int(kept.rpartition("-")[2]) + 1 if kept else 0
                pause(0)

    def copy(self, source: Stored, url: str, pause: Pause) -> None:
        """Within Google's network. A large object between regions takes several calls."""
        path = f"storage/v1/{_object(source.url)}/rewriteTo/{_object(url)}"
        token = None
        while True:
            step = self.call(
                "POST", path, {}, sourceGeneration=source.generation, rewriteToken=token
            )
            if step is None:
                raise TransientError(f"{source.url} changed while it was being copied.")
            if step["done"]:
                return
            token = step["rewriteToken"]
            pause(0)

    def delete(self, url: str) -> None:
        self.call("DELETE", f"storage/v1/{_object(url)}")

    def _raw(self, method: str, url: str, **arguments: Any) -> Any:
        import requests
        from google.auth.exceptions import TransportError

        try:
            # 308 asks for the next chunk. It is no redirect.
            answer = self._session.request(
                method, url, timeout=300, allow_redirects=False, **arguments
            )
        except (requests.RequestException, TransportError) as error:
            # The error's own text holds the upload's address, which is a credential.
            raise TransientError(f"An upload was cut off: {type(error).__name__}") from None
        if answer.status_code in (408, 410, 412):
            raise TransientError(f"An upload must start again: Error {answer.status_code}")
        if answer.status_code >= 400:
            raise classify(f"googleapi: Error {answer.status_code}: {answer.text[:500]}", RULES)
        return answer


def _split(url: str) -> tuple[str, str]:
    bucket, _, path = url.removeprefix("gs://").partition("/")
    return bucket, path


def _object(url: str) -> str:
    bucket, name = _split(url)
    return f"b/{bucket}/o/{quote(name, safe='')}"

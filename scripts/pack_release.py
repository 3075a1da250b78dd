#!/usr/bin/env python3
"""Packs built programs and the chart into the files of a release, for Linux on amd64."""

from __future__ import annotations

import argparse
import gzip
import hashlib
import json
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from pack_image import archive, image

ROOT = Path(__file__).resolve().parent.parent
CHART = ROOT / "charts" / "thorq"
IN_THE_IMAGE = ["thorq", "thorq-operator", "thorq-extender", "thorq-accounting", "thorq-measure"]
IMAGE_NAME = re.compile(r"(?P<repository>[a-z0-9][\w.:/-]*):(?P<tag>\w[\w.-]*)")


def value_after(start: str, path: Path) -> str:
    """The rest of the first line that begins with `start`."""
    lines = (line for line in path.read_text().splitlines() if line.startswith(start))
    return next(lines).removeprefix(start).strip('"')


def release_version() -> str:
    versions = {
        "Cargo.toml": value_after("version = ", ROOT / "Cargo.toml"),
        "the chart's version": value_after("version: ", CHART / "Chart.yaml"),
        "its appVersion": value_after("appVersion: ", CHART / "Chart.yaml"),
    }
    if len(set(versions.values())) > 1:
        sys.exit(f"a release has one version, and these differ: {versions}")
    return versions["Cargo.toml"]


def packaged_chart(helm: str, repository: str, tag: str) -> bytes:
    """The chart, with this image as its default, so that it installs with no further value."""
    with tempfile.TemporaryDirectory() as folder:
        chart = Path(shutil.copytree(CHART, Path(folder) / "thorq"))
        values = (chart / "values.yaml").read_text()
        image_values = f"image:\n  repository: {json.dumps(repository)}\n  tag: {json.dumps(tag)}"
        values, found = re.subn(r'^image:\n  repository: \S+\n  tag: ""', image_values, values, flags=re.M)
        if found != 1:
            sys.exit("cannot find the image's repository and tag in the chart's values.yaml")
        (chart / "values.yaml").write_text(values)
        subprocess.run([helm, "package", chart, "--destination", folder], check=True, stdout=subprocess.PIPE)
        return next(Path(folder).glob("*.tgz")).read_bytes()


def krew_manifest(version: str, url: str, plugin_archive: bytes) -> bytes:
    return f"""\
apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: thorq
spec:
  version: v{version}
  shortDescription: Submit, inspect and steer thorq's batch jobs
  description: |
    Shows the queue of the thorq batch scheduler, why each job waits and when it
    will start. It also submits, holds, edits and cancels jobs, and reports costs.
  caveats: thorq's chart must be installed on the cluster.
  platforms:
    - selector:
        matchLabels: {{os: linux, arch: amd64}}
      uri: {json.dumps(url)}
      sha256: "{hashlib.sha256(plugin_archive).hexdigest()}"
      bin: kubectl-thorq
""".encode()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", required=True, type=Path, help="the folder that make static fills")
    parser.add_argument("--output", required=True, type=Path, help="a new folder, or an earlier release's")
    parser.add_argument("--image", required=True, help="the name under which the image will be published")
    parser.add_argument("--download-url", required=True, help="where the other files will be published")
    parser.add_argument("--helm", default="helm")
    args = parser.parse_args()
    name = IMAGE_NAME.fullmatch(args.image)
    if not name:
        parser.error(f"the image needs a repository and a tag, as in example.com/thorq:1.0, not {args.image}")
    if args.output.exists() and any(args.output.iterdir()) and not (args.output / "SHA256SUMS").exists():
        parser.error(f"{args.output} has files that are not a release's, and they would be deleted")

    def programs(names: list[str], folder: str = "") -> dict[str, bytes]:
        return {f"{folder}{name}": (args.programs / name).read_bytes() for name in names}

    def compressed(names: list[str]) -> bytes:
        return gzip.compress(archive(programs(names), 0o755), compresslevel=6, mtime=0)

    version = release_version()
    plugin_name, plugin = f"kubectl-thorq-{version}-linux-amd64.tar.gz", compressed(["kubectl-thorq"])
    in_the_image = programs(IN_THE_IMAGE, "usr/local/bin/")
    files = {
        f"thorq-{version}-image-amd64.tar": image(args.image, in_the_image, ["thorq", "--help"]),
        f"thorq-{version}.tgz": packaged_chart(args.helm, name["repository"], name["tag"]),
        f"thorq-{version}-linux-amd64.tar.gz": compressed(["thorq", "thorq-measure"]),
        plugin_name: plugin,
        # krew wants a manifest to have its plugin's name.
        "thorq.yaml": krew_manifest(version, f"{args.download_url.rstrip('/')}/{plugin_name}", plugin),
    }
    sums = (f"{hashlib.sha256(contents).hexdigest()}  {name}\n" for name, contents in sorted(files.items()))
    files["SHA256SUMS"] = "".join(sums).encode()

    if args.output.exists():
        shutil.rmtree(args.output)
    args.output.mkdir(parents=True)
    for file_name, contents in files.items():
        (args.output / file_name).write_bytes(contents)
        print(f"{args.output / file_name}: {len(contents) / 1e6:.1f} MB")


if __name__ == "__main__":
    main()

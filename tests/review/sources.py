"""A folder that is synced into the base `kb`."""

import subprocess


class Source:
    def __init__(self, store, api):
        self.store, self.api, self.folder = store, api, store.folder / "source"
        self.folder.mkdir()

    def write(self, files):
        for path, text in files.items():
            (self.folder / path).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / path).write_bytes(text.encode())

    def sh(self, script, **options):
        script = f'git() {{ command git -c user.name=n -c user.email=n@n "$@"; }}; {script}'
        command = ["bash", "-ec", script]
        return subprocess.check_output(
            command, cwd=self.folder, env=self.store.env, text=True, **options
        )

    def sync(self, **options):
        """What it did. A dry run must have told the same, and a repeat must do nothing."""
        before = self.store.rows()
        dry = self.api.sync_folder("kb", self.folder, dry_run=True, **options)
        assert self.store.rows() == before
        self.done = self.api.sync_folder("kb", self.folder, **options)
        assert sorted(dry.changes) == sorted(self.done.changes)
        assert self.api.sync_folder("kb", self.folder, git=options.get("git", True)).changes == []
        return sorted(" ".join(filter(None, change)) for change in self.done.changes)


def ids(store):
    return {path: node.id for path, node in store.ls().items()}

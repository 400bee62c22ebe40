"""The names of the environment variables that lead to a store or a run."""

URL_VARIABLE = "KBFS_DATABASE_URL"
HIDDEN_URL_VARIABLE = "KBFS_HIDDEN_URL"  # in which a command that starts over keeps --database-url
SERVER_VARIABLE = "KBFS_URL"
TOKEN_VARIABLE = "KBFS_TOKEN"
TOKEN_FILE_VARIABLE = "KBFS_TOKEN_FILE"
MOUNT_VARIABLE = "KBFS_MOUNT"
SECRETS = (
    URL_VARIABLE,
    TOKEN_VARIABLE,
    TOKEN_FILE_VARIABLE,
    "PGPASSWORD",
    "KBFS_SERVE_TOKEN",
    "KBFS_PROXY_SECRET",
    "KBFS_METRICS_TOKEN",
)

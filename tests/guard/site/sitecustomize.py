"""Python runs this as it starts, so the guard holds in every child process too."""

import loopback_only

loopback_only.install()

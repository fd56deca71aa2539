"""The release, also where Everclass is not installed as a package, as in a Bento."""

VERSION = "0.3.0"

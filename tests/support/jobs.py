"""Reading jobs."""


def besides_readiness(job):
    """Its warnings, less those that nearly every class of the colour model earns."""
    return [each for each in job.warnings if each.code not in ("unproven_class", "weak_class")]

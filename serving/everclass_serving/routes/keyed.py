"""The routers under /v1, by the key that they need."""

from everclass_serving.routes import (
    batches,
    candidates,
    classes,
    classifiers,
    classify,
    control,
    download,
    evidence,
    feedback,
    health,
    held,
    images,
    jobs,
    keys,
    metadata,
    models,
    review,
    suspects,
    threshold,
    trial,
)

CLASSIFYING = [classify.router, feedback.router]
MANAGING = [
    *(each.router for each in (batches, jobs, held, models, classes, images, control)),
    *(each.router for each in (review, suspects, evidence, threshold, metadata, download)),
    candidates.router,
    classifiers.router,
    keys.router,
    trial.router,
    health.status_router,
]

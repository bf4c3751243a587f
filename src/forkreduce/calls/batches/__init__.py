"""`delivery="batch"`: requests wait in the provider's batch queue, at half price."""

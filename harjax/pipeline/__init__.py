"""What a stage declares, the registry of stages, the pipeline that joins them, and the feature cache."""

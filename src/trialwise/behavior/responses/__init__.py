"""What a person gives on a trial: how it is scored and sampled, and its chance level."""

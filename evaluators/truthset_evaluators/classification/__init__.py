"""Binary, multiclass and multilabel classification, and verification."""

"""Coverage models as release 0.1.0 trained them. Their weights fit only the features that they had then."""

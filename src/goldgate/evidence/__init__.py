"""What an auditor is given: checked audit logs, and bundles of evidence."""

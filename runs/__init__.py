"""The ledger, leases, teardown, the guards and cost."""

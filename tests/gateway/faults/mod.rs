//! Several nodes under faults, against a ledger of what was acknowledged.

"""The counts of authors and waves: in the process's own memory, or shared in Valkey. `store.py` is their contract."""

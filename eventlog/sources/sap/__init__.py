"""The reader and processes for SAP. `eventlog.sap` exports the public names."""

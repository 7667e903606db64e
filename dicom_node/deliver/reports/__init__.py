"""The report as a message for a RIS or a health record: HL7 v2 and FHIR."""

"""Language models, local and hosted. Making a request of one does not bring in torch."""

"""Language models, local and hosted. Making a request of one (`calls`, `hosted_actor`) does not bring in torch."""

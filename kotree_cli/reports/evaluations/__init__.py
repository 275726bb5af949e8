"""The reports of `kotree forecast evaluate`: a module for each family of models."""

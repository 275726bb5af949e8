"""The core count to give a job, by a scaling law or by an ensemble of bagged classifiers."""

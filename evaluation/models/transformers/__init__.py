"""One adapter for every Transformers audio language model. Importing its modules loads torch."""

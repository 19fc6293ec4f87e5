"""The observer as pure JAX: noise, percept, update rules and responses. Times are in ms."""

"""Our reducers, in a file for each library. `registry` imports a file when it first meets one of its types."""

# PyTorch's store, and the forwarder of --loopback.

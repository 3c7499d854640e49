"""InfiniBand fabrics: `ibnetdiscover` dumps, and their conversion to and from topologies."""

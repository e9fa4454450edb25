"""Runs a Ray cluster of two nodes on loopback, prints its address, and stops when its input closes.

A line on its input kills the second node outright and starts another. RAY_AUTH_TOKEN is its token.
"""

import os
import sys

os.environ |= {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # or it looks for its own address by way of a public one
}

from ray._private.node import Node
from ray.cluster_utils import Cluster

# Even with usage statistics and the dashboard off, this process asks cloud metadata services where it is.
assert callable(Node.start_api_server)
Node.start_api_server = lambda *_, **__: None

NODE = {"node_ip_address": "127.0.0.1", "num_cpus": 1, "include_log_monitor": False}
QUICK_TO_NOTICE = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 500}

cluster = Cluster()
cluster.add_node(**NODE, include_dashboard=False, no_monitor=True, _system_config=QUICK_TO_NOTICE)
second = cluster.add_node(**NODE)
print(cluster.address, flush=True)
for _ in sys.stdin:
    cluster.remove_node(second, allow_graceful=False)
    second = cluster.add_node(**NODE)
    print("replaced", flush=True)
cluster.shutdown()

"""What runs on the machine. Only the standard library of Python 3.9, and nothing else of ebbtide.

The worker imports the formats that both ends share: archives, snapshots, buckets and the wire.
"""

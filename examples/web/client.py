"""Calls the greeter with Python's gRPC client.

Needs: pip install grpcio grpcio-health-checking grpcio-status
"""

import sys

import grpc
from google.protobuf.wrappers_pb2 import Int32Value, StringValue
from google.rpc.error_details_pb2 import ErrorInfo
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_status import rpc_status

channel = grpc.insecure_channel(sys.argv[1], options=[("grpc.enable_http_proxy", 0)])


def method(shape, name, message):
    """Returns what a generated stub would have."""
    return shape("/example.Greeter/" + name, message.SerializeToString, message.FromString)


say_hello = method(channel.unary_unary, "SayHello", StringValue)
countdown = method(channel.unary_stream, "Countdown", Int32Value)
add_up = method(channel.stream_unary, "Sum", Int32Value)

print(say_hello(StringValue(value="Jack"), timeout=60).value)
print(len(say_hello(StringValue(value="x" * 1_000_000), compression=grpc.Compression.Gzip).value))
print([n.value for n in countdown(Int32Value(value=3))])
print(add_up(Int32Value(value=n) for n in range(2000)).value)

try:
    say_hello(StringValue(value="Nobody"))
except grpc.RpcError as error:
    info = ErrorInfo()
    rpc_status.from_call(error).details[0].Unpack(info)
    print(error.code().name, info.reason, info.metadata["outcome"], info.metadata["fields"])

health = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())
print(health_pb2.HealthCheckResponse.ServingStatus.Name(health.status))

"""What a request to AWS says of itself, and the error reply that its SDK can read."""

import json
import re
from typing import NamedTuple
from urllib.parse import parse_qs
from xml.sax.saxutils import escape

from werkzeug.wrappers import Request, Response

# By signing name. In these, an operation named like a read is known to change nothing.
_PLAIN_SERVICES = {"ec2", "rds", "cloudtrail", "monitoring", "elasticloadbalancing", "elasticache"}
_PLAIN_REST_SERVICES = {"s3", "lambda"}
_READS = ("Describe", "List", "Get", "Lookup")


class AwsCall(NamedTuple):
    key: str
    region: str
    service: str
    operation: str  # its name, or the HTTP method in a REST API

    @property
    def only_reads(self) -> bool:
        """Whether the call is known to change nothing. SQS's ReceiveMessage only sounds so."""
        if self.service in _PLAIN_REST_SERVICES:
            return self.operation in ("GET", "HEAD")
        if self.service in _PLAIN_SERVICES:
            return self.operation.startswith(_READS)
        return (self.service, self.operation) == ("sts", "GetCallerIdentity")


def read_call(request: Request, body: bytes) -> AwsCall:
    signed = re.search(r"Credential=([^,\s]+)", request.headers.get("Authorization", ""))
    scope = signed[1] if signed else request.args.get("X-Amz-Credential", "")
    if scope.count("/") != 4:  # unsigned, or an S3 link presigned the old way
        return AwsCall(request.args.get("AWSAccessKeyId", ""), "", "s3", request.method)
    key, _, region, service, _ = scope.split("/")
    operation = request.method
    if service not in _PLAIN_REST_SERVICES:
        if target := request.headers.get("X-Amz-Target"):
            operation = target.rpartition(".")[2]
        elif "Smithy-Protocol" in request.headers:
            operation = request.path.rpartition("/")[2]
        elif request.mimetype == "application/x-www-form-urlencoded":
            operation = parse_qs(body.decode(errors="replace")).get("Action", [operation])[0]
    return AwsCall(key, region, service, operation)


def error_reply(request: Request, call: AwsCall, status: int, code: str, message: str) -> Response:
    headers = {"X-Amzn-Errortype": code}
    if "Smithy-Protocol" in request.headers:
        return Response(b"", status, headers | {"X-Amzn-Query-Error": f"{code};Sender"})
    body = f"<Error><Code>{code}</Code><Message>{escape(message)}</Message></Error>"
    if call.service == "ec2":
        body = f"<Response><Errors>{body}</Errors></Response>"
    elif request.mimetype == "application/x-www-form-urlencoded":
        body = f"<ErrorResponse>{body}</ErrorResponse>"
    elif call.service != "s3":
        body = json.dumps({"__type": code, "message": message})
    return Response(body, status, headers)

"""Writes the bodies that strict_test.go reads, as another language's library encodes them.

    pip install cbor2==6.4.0
    python3 python.py > python.txt
"""

import hashlib
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal
from fractions import Fraction
from ipaddress import ip_address
from uuid import UUID

import cbor2


def body(name, value, **options):
    print(name, cbor2.dumps(value, **options).hex())


order = {
    "ID": 2**64 - 1,
    "Rows": [{"Name": "Zoë", "Count": -1}, {"Count": 2, "Name": "Zoë"}],
    "Note": None,
    "Unknown": {"when": date(2024, 5, 6), "price": Decimal("1.5")},
    "Blob": b"\x00\xff",
    "Stock": {7: True},
}
body("order", order)
body("order-canonical", order, canonical=True)
body("order-indefinite", order, indefinite_containers=True)
body("order-shareable", order, value_sharing=True)
body("order-self-described", cbor2.CBORTag(55799, order))
body("order-string-references", order, string_referencing=True)
body("shared-rows", [order["Rows"][0]] * 2, value_sharing=True)

moment = datetime(2024, 5, 6, 7, 8, 9, 123456, timezone.utc)
body("datetime", moment)
body("datetime-timestamp", moment, datetime_as_timestamp=True)
body("datetime-whole-timestamp", moment.replace(microsecond=0), datetime_as_timestamp=True)
body("datetime-before-1970", datetime(1969, 7, 20, 20, 17, 40, 100, timezone.utc), datetime_as_timestamp=True)
body("datetime-offset", moment.astimezone(timezone(timedelta(hours=5, minutes=30))))
body("date", moment.date())
body("date-timestamp", moment.date(), datetime_as_timestamp=True)

body("bignum", -(2**80))
body("decimal", Decimal("1.50"))
body("fraction", Fraction(1, 3))
body("floats-canonical", [1.5, 100000.0, 0.1, 2.0**-24, 3], canonical=True)
body("uuid", UUID(int=1))
body("address", ip_address("192.0.2.1"))
body("address-text", "2001:db8::1")
body("set", {1, 2})
body("list-of-bytes", [1, 2])
body("sha1", hashlib.sha1().digest())
body("none-for-int", {"Name": "tea", "Count": None})
body("document", {"a": [1, 2.5, None, True, "x"], "b": {}})
body("document-with-bytes", {"a": b"x"})
body("events", [{"opened": {"Owner": "ann"}}, None, {"renamed": "bo"}])

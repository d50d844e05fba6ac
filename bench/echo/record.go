package echo

//go:generate protoc --go_out=. --go_opt=paths=source_relative record.proto

import (
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"
)

// A parcel is a record as services pass them: nested, and with seven times in it.
type (
	parcel struct {
		ID                    uint64
		Created, Updated, Due time.Time
		To                    *address
		Weight                float64
		Labels                map[string]string
		Scans                 []scan
	}
	address struct{ Name, Street, City string }
	scan    struct {
		Depot  string
		Status int32
		At     time.Time
	}
)

// newParcel returns one that takes some 450 bytes in CBOR.
func newParcel(id uint64) parcel {
	created := time.Date(2026, 3, 14, 9, 26, 53, 589793000, time.UTC)
	p := parcel{
		ID: id, Created: created, Updated: created.Add(4 * time.Hour), Due: created.Add(48 * time.Hour),
		To: &address{"Zoë Example", "12 Mill Lane", "Utrecht"}, Weight: 1.35,
		Labels: map[string]string{"channel": "web", "gift": "no"},
	}
	for i, depot := range []string{"HAM-2", "BRE-1", "AMS-4", "UTR-1"} {
		p.Scans = append(p.Scans, scan{depot, int32(i + 1), created.Add(time.Duration(i) * time.Hour)})
	}
	return p
}

func (p parcel) proto() *ParcelProto {
	m := &ParcelProto{
		Id: p.ID, Created: timestamppb.New(p.Created), Updated: timestamppb.New(p.Updated), Due: timestamppb.New(p.Due),
		To: &ParcelProto_Address{Name: p.To.Name, Street: p.To.Street, City: p.To.City}, Weight: p.Weight, Labels: p.Labels,
	}
	for _, s := range p.Scans {
		m.Scans = append(m.Scans, &ParcelProto_Scan{Depot: s.Depot, Status: s.Status, At: timestamppb.New(s.At)})
	}
	return m
}

func sameParcel(a, b parcel) bool {
	sameScan := func(a, b scan) bool { return a.Depot == b.Depot && a.Status == b.Status && a.At.Equal(b.At) }
	return a.ID == b.ID && a.Created.Equal(b.Created) && a.Updated.Equal(b.Updated) && a.Due.Equal(b.Due) &&
		a.To != nil && b.To != nil && *a.To == *b.To && a.Weight == b.Weight &&
		maps.Equal(a.Labels, b.Labels) && slices.EqualFunc(a.Scans, b.Scans, sameScan)
}

// sameProto compares by hand too, since proto.Equal would cost grpc-go more than its decoding.
func sameProto(a, b *ParcelProto) bool {
	sameTime := func(a, b *timestamppb.Timestamp) bool {
		return a.GetSeconds() == b.GetSeconds() && a.GetNanos() == b.GetNanos()
	}
	sameScan := func(a, b *ParcelProto_Scan) bool {
		return a.Depot == b.Depot && a.Status == b.Status && sameTime(a.At, b.At)
	}
	return a.Id == b.Id && sameTime(a.Created, b.Created) && sameTime(a.Updated, b.Updated) && sameTime(a.Due, b.Due) &&
		a.To.GetName() == b.To.GetName() && a.To.GetStreet() == b.To.GetStreet() && a.To.GetCity() == b.To.GetCity() &&
		a.Weight == b.Weight && maps.Equal(a.Labels, b.Labels) && slices.EqualFunc(a.Scans, b.Scans, sameScan)
}

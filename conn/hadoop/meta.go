package hadoop

import (
	"cmp"
	"maps"
	"slices"

	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/conn/hadoop/writable"
	"github.com/stagecoach/stagecoach/conn/internal/javarpc"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/internal/bridge"
)

// This file answers what Hadoop's servers answer of themselves.

const (
	metaProtocol      = ipc + "ProtocolMetaInfoPB"
	versionedProtocol = ipc + "VersionedProtocol"
	maxQuestion       = 4 << 10
)

// engines names Java's RpcKind of each codec.
var engines = map[string]string{javarpc.Protobuf: "RPC_PROTOCOL_BUFFER", writableCodec: "RPC_WRITABLE"}

func isMeta(r *codec.Route) bool {
	return r.Protocol == metaProtocol && r.Codec == javarpc.Protobuf || r.Protocol == versionedProtocol && r.Codec == writableCodec
}

type meta struct {
	offered    *bridge.Table
	interfaces map[string]string
	connected  string // the protocol of the connection's context
}

func (m meta) answer(r *codec.Route, request []byte) ([]byte, *codec.Fault) {
	answer := m.signatures
	switch {
	case r.Protocol == versionedProtocol && (r.Method == "getProtocolVersion" || r.Method == "getProtocolSignature"):
		return m.versioned(r.Method)
	case r.Method == "getProtocolVersions" && r.Protocol == metaProtocol:
		answer = m.versions
	case r.Method != "getProtocolSignature":
		return nil, bridge.ToFault(dispatch.Errorf(dispatch.UnknownMethod, dispatch.NotRun, "%s has no method %.100q", r.Protocol, r.Method))
	}

	fields := javarpc.Read(request)
	class, engine := string(fields.Find(1).Bytes), string(fields.Find(2).Bytes)
	for _, e := range m.offered.Latest().Endpoints() {
		if name := e.Signature().Protocol.Name; cmp.Or(m.interfaces[name], name) == class {
			return answer(name, engine), nil
		}
	}
	return nil, javarpc.Failure.Fault("java.lang.ClassNotFoundException", []byte(class))
}

// methods returns the fingerprints of a protocol's methods on one engine, by version.
func (m meta) methods(protocol, engine string) map[int][]int32 {
	versions := make(map[int][]int32)
	for _, e := range m.offered.Latest().Endpoints() {
		s := e.Signature()
		if s.Protocol.Name == protocol && s.Shape == dispatch.Unary && engine != "" && engines[s.RequestCodec] == engine {
			versions[s.Protocol.Version] = append(versions[s.Protocol.Version], fingerprint(s))
		}
	}
	return versions
}

// signatures returns a GetProtocolSignatureResponseProto.
func (m meta) signatures(protocol, engine string) (response []byte) {
	methods := m.methods(protocol, engine)
	for _, v := range slices.Sorted(maps.Keys(methods)) {
		signature := javarpc.AppendInt(nil, 1, uint64(v))
		for _, method := range methods[v] {
			signature = javarpc.AppendInt(signature, 2, uint64(uint32(method)))
		}
		response = javarpc.AppendBytes(response, 1, signature)
	}
	return response
}

// versions returns a GetProtocolVersionsResponseProto.
func (m meta) versions(protocol, _ string) (response []byte) {
	for _, engine := range slices.Sorted(maps.Values(engines)) {
		entry, methods := javarpc.AppendBytes(nil, 1, engine), m.methods(protocol, engine)
		for _, v := range slices.Sorted(maps.Keys(methods)) {
			entry = javarpc.AppendInt(entry, 2, uint64(v))
		}
		if len(methods) > 0 {
			response = javarpc.AppendBytes(response, 1, entry)
		}
	}
	return response
}

// versioned answers VersionedProtocol with the highest version. As in Java, the
// question is about the connection's protocol, whatever its arguments say.
func (m meta) versioned(method string) ([]byte, *codec.Fault) {
	methods := m.methods(m.connected, engines[writableCodec])
	if len(methods) == 0 {
		return nil, bridge.ToFault(dispatch.Errorf(dispatch.UnknownService, dispatch.NotRun, "the connection is for %.100q", m.connected))
	}
	v := slices.Max(slices.Collect(maps.Keys(methods)))
	var result any = int64(v)
	if method == "getProtocolSignature" {
		result = Signature{int64(v), methods[v]}
	}
	body, err := writable.Codec.Append(nil, result)
	if err != nil {
		return nil, bridge.ToFault(bridge.Flatten(err, dispatch.Internal, dispatch.Failed))
	}
	return body, nil
}

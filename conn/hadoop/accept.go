package hadoop

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"

	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/conn/hadoop/writable"
	"github.com/stagecoach/stagecoach/conn/internal/javarpc"
	"github.com/stagecoach/stagecoach/conn/internal/wire"
	"github.com/stagecoach/stagecoach/conn/internal/wrap"
	"github.com/stagecoach/stagecoach/internal/bridge"
)

// Accept implements conn.Wire.
func (w Wire) Accept(h *wire.Handshake, offered *bridge.Table, admit func(codec.Hello) codec.Hello) (wire.Session, error) {
	var preamble [7]byte // magic, version, service class, authentication
	if _, err := io.ReadFull(h, preamble[:]); err != nil {
		return nil, err
	}
	if preamble[4] != version {
		return nil, refuseVersion(h, preamble[4])
	}
	proof, err := acceptAuth(h, w.security(), preamble[6])
	if err != nil {
		return nil, err
	}
	protect(h, proof.Result, serverSASLHeader())

	header, message, err := readControl(h, contextID)
	if err != nil {
		return nil, err
	}
	user, protocol, err := parseContext(message)
	if len(header.client) > idSize {
		err = fmt.Errorf("the client id has %d bytes, not %d", len(header.client), idSize)
	}
	if err != nil {
		return nil, refuse(h, contextID, exception{fatalRequest, serverException, err.Error()})
	}
	theirs, err := w.security().Identify(h, proof, user)
	if err != nil {
		return nil, refuse(h, contextID, exception{fatalUnauthorized, authorizationException, err.Error()})
	}
	theirs.Client = clientOf(cmp.Or(theirs.RealUser, theirs.Claim), header.client)
	if ours := admit(theirs); ours.Fault != nil {
		class := ErrAccessControl
		if javarpc.Passing(ours.Fault) {
			class = ErrRetriable
		}
		return nil, refuse(h, contextID, exception{fatalUnauthorized, string(class), ours.Fault.Message})
	}
	return newServerSession(header.client, meta{offered, w.Interfaces, protocol}), nil
}

// clientOf names a caller to the retry cache, beside its identity. A Java process has
// one client id for all its users, and one of them must not get another's result.
func clientOf(user string, id []byte) string {
	if len(id) == 0 {
		return ""
	}
	name := sha256.Sum256([]byte(user))
	return string(name[:]) + string(id)
}

// readControl reads the frame that the handshake needs next, and refuses any other.
func readControl(rw io.ReadWriter, id int32) (h requestHeader, message []byte, err error) {
	frame, err := javarpc.ReadFrame(rw)
	_, oversized := errors.AsType[javarpc.Oversized](err)
	_, damaged := errors.AsType[wrap.Error](err)
	if err != nil && !oversized && !damaged {
		return h, nil, err
	}
	if err == nil {
		frame, err = h.parse(frame)
	}
	if err == nil && h.id != id {
		err = errors.New("the connection context is not established")
	}
	if err == nil {
		message, _, err = javarpc.Delimited(frame)
	}
	if err != nil {
		return h, nil, refuse(rw, noID, exception{fatalHeader, serverException, err.Error()})
	}
	return h, message, nil
}

// refuse ends a handshake, and returns what it has told the peer.
func refuse(w io.Writer, id int32, e exception) error {
	_, _ = w.Write(appendFatal(nil, id, e)) // the connection ends either way
	if e.detail == fatalUnauthorized {
		return javarpc.Unproved("%s", e.message)
	}
	return errors.New(e.message)
}

func refuseVersion(w io.Writer, theirs byte) error {
	e := exception{fatalVersion, versionMismatch, fmt.Sprintf("Server IPC version %d cannot communicate with client version %d", version, theirs)}
	if theirs > version {
		return refuse(w, noID, e)
	}
	var o writable.Output // in the layout of those versions
	o.Int32(noID)
	o.Int32(-1)
	for _, s := range []string{e.class, e.message} {
		o.Int32(int32(len(s)))
		o.Bytes([]byte(s))
	}
	_, _ = w.Write(o.Buf) // the connection ends either way
	return errors.New(e.message)
}

// parseContext reads an IpcConnectionContextProto. Its real user is a mere claim.
func parseContext(message []byte) (user, protocol string, err error) {
	f := javarpc.Read(message)
	for f.Next() {
		switch f.Num {
		case 2:
			user = string(f.Nested().Find(1).Bytes)
		case 3:
			protocol = string(f.Bytes)
		}
	}
	return user, protocol, f.Err
}

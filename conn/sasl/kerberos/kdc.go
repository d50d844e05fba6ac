package kerberos

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/jcmturner/gokrb5/v8/iana/errorcode"
	"github.com/jcmturner/gokrb5/v8/messages"

	"github.com/stagecoach/stagecoach/dispatch"
)

const (
	maxAnswer = 1 << 20
	// patience is the most that one KDC gets.
	patience = 3 * time.Second
)

// send asks each KDC of a realm until one answers. A refusal is a messages.KRBError.
func (l *Login) send(ctx context.Context, realm string, request interface{ Marshal() ([]byte, error) }) ([]byte, error) {
	message, err := request.Marshal()
	if err != nil {
		return nil, err
	}
	addresses, err := l.settings.kdcs(ctx, realm)
	if err != nil {
		return nil, err
	}
	var failures []string
	for _, address := range addresses {
		answer, err := roundTrip(ctx, address, message)
		var refusal messages.KRBError
		switch {
		case err != nil:
			failures = append(failures, err.Error())
		case refusal.Unmarshal(answer) != nil:
			return answer, nil
		case refusal.ErrorCode == errorcode.KDC_ERR_SVC_UNAVAILABLE:
			failures = append(failures, address+" is out of service")
		default:
			return nil, refusal
		}
	}
	return nil, dispatch.Errorf(dispatch.Unavailable, dispatch.NotRun, "no KDC of %s can be reached: %s", realm, strings.Join(failures, "; "))
}

// share gives one step a third of the time that is left. That leaves time for the
// next KDC, and to report the cause before the handshake's own deadline hides it.
func share(ctx context.Context) (context.Context, context.CancelFunc) {
	limit := patience
	if deadline, ok := ctx.Deadline(); ok {
		limit = min(limit, time.Until(deadline)/3)
	}
	return context.WithTimeout(ctx, limit)
}

func (s settings) kdcs(ctx context.Context, realm string) (addresses []string, err error) {
	for _, address := range s.values["realms "+realm+" kdc"] {
		address = strings.TrimPrefix(address, "tcp/")
		if _, _, err := net.SplitHostPort(address); err != nil {
			address = net.JoinHostPort(strings.Trim(address, "[]"), "88")
		}
		addresses = append(addresses, address)
	}
	if len(addresses) > 0 {
		return addresses, nil
	}
	if !s.useDNS {
		return nil, fmt.Errorf("krb5.conf names no KDC of %s; check KRB5_CONFIG", realm)
	}
	ctx, cancel := share(ctx)
	defer cancel()
	_, records, err := net.DefaultResolver.LookupSRV(ctx, "kerberos", "tcp", realm+".")
	if len(records) == 0 {
		return nil, dispatch.Errorf(dispatch.Unavailable, dispatch.NotRun, "neither krb5.conf nor DNS names a KDC of %s; check KRB5_CONFIG: %w", realm, err)
	}
	for _, r := range records {
		addresses = append(addresses, net.JoinHostPort(r.Target, strconv.Itoa(int(r.Port))))
	}
	return addresses, nil
}

func roundTrip(ctx context.Context, address string, message []byte) ([]byte, error) {
	ctx, cancel := share(ctx)
	defer cancel()
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	defer socket.Close()
	defer context.AfterFunc(ctx, func() { socket.Close() })()
	answer, err := exchangeFrames(socket, message)
	switch {
	case err == nil:
		return answer, nil
	case ctx.Err() != nil:
		return nil, fmt.Errorf("%s did not answer in time", address)
	}
	return nil, fmt.Errorf("%s: %w", address, err)
}

func exchangeFrames(socket io.ReadWriter, message []byte) ([]byte, error) {
	if _, err := socket.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(message))), message...)); err != nil {
		return nil, err
	}
	var size uint32
	if err := binary.Read(socket, binary.BigEndian, &size); err != nil {
		return nil, err
	}
	if size > maxAnswer {
		return nil, errors.New("its answer is not that of a KDC")
	}
	answer := make([]byte, size)
	_, err := io.ReadFull(socket, answer)
	return answer, err
}

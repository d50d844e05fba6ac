package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/internal/bridge"
	"github.com/stagecoach/stagecoach/registry/internal/naming"
)

// Config describes one node's part of a durable service. Only Store must be set.
type Config struct {
	Store Store
	// Version is that of the state's type. Raise it with each change of the type: a node
	// refuses a record of a higher version, and shards avoid moving to such a node.
	// Only a record of a lower version may have fields that the type lacks.
	Version int
	// Codec encodes the state: codec.CBOR, which is the default, codec.JSON, or a codec.Sum of either.
	Codec codec.Codec
	// Spec is that of any keyed service. Its Name, or else the name of the first
	// method's protocol, names the service in the store and for Lookup.
	Spec dispatch.Spec
	// Client is for the connections to other nodes, so beyond loopback it needs TLS or Plaintext.
	Client conn.ClientConfig
}

// Keyed starts a service with one actor for each key, and one S that is kept in the
// store. Its calls wait until Join has been called. As a target it reaches any key, on
// whichever node.
//
// init is that of dispatch.Keyed, and also gets the key's state, which is zero for a new
// key. Handlers and timers change it in place, and each answer leaves once the changes
// before it are durable. A handler's error or panic puts the earlier value back, so
// reach the state through the pointer and keep no other reference into it.
func Keyed[S any](parent actor.Parent, cfg Config, init func(*dispatch.Instance, *S) (dispatch.Routes, error), methods ...dispatch.Declaration) (*dispatch.Service, error) {
	encoding := codec.Sorted(cmp.Or(cfg.Codec, codec.CBOR))
	lenient, err := codec.For[S](encoding)
	body, _ := codec.For[S](codec.Strict(encoding)) // it fails only if the other does
	if err != nil {
		return nil, fmt.Errorf("cluster: the state cannot be stored: %w", err)
	}
	if init == nil {
		return nil, errors.New("cluster: the init function is nil")
	}
	h, err := newHost(cfg, methods)
	if err != nil {
		return nil, err
	}
	h.newState = func() state { return &typedState[S]{body: body, lenient: lenient, userInit: init} }
	return h.start(parent, cfg, methods)
}

// host is what one service's keys, node and router share. It is fixed when Keyed returns.
type host struct {
	name         string
	instance     string // the Spec.Name, which may be empty
	layout       layout
	store        Store
	version      int
	drainTimeout time.Duration
	methods      map[string]*dispatch.Signature // those that a reminder can call
	newState     func() state
	started      time.Time
	parent       actor.Parent // of the service
	router       *router
	keeper       actor.Ref[func(*keeper)]
	local        dispatch.Target // the keys of this node
	joined       chan struct{}   // holds a token while the service has a member
	forwarding   chan struct{}   // a token for each call that is being forwarded
}

func newHost(cfg Config, methods []dispatch.Declaration) (*host, error) {
	switch {
	case cfg.Store == nil:
		return nil, errors.New("cluster: Config.Store is nil; get one from bolt.Open or postgres.Open")
	case cfg.Version < 0:
		return nil, errors.New("cluster: Config.Version is negative")
	case len(methods) == 0 || slices.Contains(methods, nil):
		return nil, errors.New("cluster: list the service's methods after its init function")
	}
	name := cmp.Or(cfg.Spec.Name, methods[0].Signature().Protocol.Name)
	if err := naming.CheckName(name); err != nil {
		return nil, fmt.Errorf("cluster: set Config.Spec.Name: %w", err)
	}
	h := &host{
		name: name, instance: cfg.Spec.Name, layout: layout(name + "/"), store: cfg.Store, version: cfg.Version,
		drainTimeout: drainTimeoutOf(cfg.Spec.StopTimeout), methods: make(map[string]*dispatch.Signature),
		started: time.Now(), joined: make(chan struct{}, 1), forwarding: make(chan struct{}, maxForwarded),
	}
	for _, m := range methods {
		if sig := m.Signature(); sig.Shape == dispatch.Unary {
			h.methods[methodName(sig)] = sig
			h.methods[""] = sig // a key answers its own clean-up before any method runs
		}
	}
	return h, nil
}

func methodName(sig *dispatch.Signature) string {
	return fmt.Sprintf("%s/%d/%s", sig.Protocol.Name, sig.Protocol.Version, sig.Name)
}

// reminderMethod returns the method with a stored name or, if the service lacks that
// version of the protocol, with the highest that has the method. It may return nil.
func (h *host) reminderMethod(stored string) (found *dispatch.Signature) {
	if exact := h.methods[stored]; exact != nil {
		return exact
	}
	for _, sig := range h.methods {
		rest, sameProtocol := strings.CutPrefix(stored, sig.Protocol.Name+"/")
		version, name, _ := strings.Cut(rest, "/")
		_, err := strconv.Atoi(version)
		matches := sameProtocol && err == nil && name == sig.Name
		if matches && (found == nil || sig.Protocol.Version > found.Protocol.Version) {
			found = sig
		}
	}
	return found
}

// start puts the router, the keeper and the service of the shard map beside the keyed
// service, and ends them with it.
func (h *host) start(parent actor.Parent, cfg Config, methods []dispatch.Declaration) (service *dispatch.Service, err error) {
	group, err := actor.Supervise(parent, actor.Spec{Name: "cluster " + h.name + "#"})
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, group.Stop(context.Background()))
		}
	}()
	h.router, err = startRouter(group, actor.Spec{Name: "router", Significant: true}, h.name, cfg.Client, h, nil)
	if err != nil {
		return nil, err
	}
	maps, err := dispatch.Pool(group, dispatch.Spec{}, h.router.watchMethod.Handle(h.router.serveWatch))
	if err != nil {
		return nil, err
	}
	actor.Attach(maps.Handle, nil) // a snapshot would take a held watch for a stuck handler
	gate := bridge.Gate{Open: h.openKey, Target: h.router, Companion: maps, Original: h.original, DrainSends: h.router.drainSends}
	service, h.local, err = bridge.GatedKeyed(parent, cfg.Spec, gate, methods)
	if err != nil {
		return nil, err
	}
	h.parent = parent
	h.keeper, err = startKeeper(parent, h.router, service)
	if err != nil {
		return nil, errors.Join(err, service.Stop(context.Background()))
	}
	h.router.tell(func(r *routing) { r.endWith(service) })
	return service, nil
}

func hostOf(service *dispatch.Service) *host {
	if r, ok := bridge.GateTarget(service).(*router); ok {
		return r.host
	}
	return nil
}

// clock never goes back, and is close to the time of day.
func (h *host) clock() int64 { return h.started.UnixNano() + int64(time.Since(h.started)) }

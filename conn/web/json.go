package web

import (
	"bytes"
	"errors"
	"runtime"

	"github.com/stagecoach/stagecoach/conn/inspect"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/internal/chans"
	"github.com/stagecoach/stagecoach/internal/jsonbody"
)

// mapping converts the messages of one method. Any goroutine may use it.
type mapping struct {
	sig               *dispatch.Signature
	request, response jsonbody.Converter
	takesNothing      bool
}

// mappings is a free list of caches, since a mapping is slow to make.
type mappings chan map[*dispatch.Signature]*mapping

// maxMappings bounds a cache whose server keeps getting new declarations.
const maxMappings = 4096

func newMappings() mappings { return make(mappings, 2*runtime.GOMAXPROCS(0)) }

func (all mappings) of(sig *dispatch.Signature) (*mapping, *dispatch.Error) {
	cache, ok := chans.Poll(all)
	if !ok || len(cache) >= maxMappings {
		cache = make(map[*dispatch.Signature]*mapping)
	}
	defer chans.Offer(all, cache)
	if m := cache[sig]; m != nil {
		return m, nil
	}
	described := inspect.SignatureOf(sig)
	request, requestErr := jsonbody.For(described.Request, nil)
	response, responseErr := jsonbody.For(described.Response, nil)
	if err := errors.Join(requestErr, responseErr); err != nil {
		return nil, dispatch.Errorf(dispatch.Internal, dispatch.NotRun, "%v has no JSON form: %v", sig, err)
	}
	cache[sig] = &mapping{sig, request, response, jsonbody.Empty(described.Request)}
	return cache[sig], nil
}

// encode turns JSON into the method's own encoding.
func (m *mapping) encode(text []byte, from *body) ([]byte, *dispatch.Error) {
	text = bytes.TrimPrefix(text, []byte("\ufeff")) // some editors start a file with it
	if len(bytes.TrimSpace(text)) == 0 && m.takesNothing {
		text = []byte("{}")
	}
	if isProtobuf(m.sig) {
		memory := dynamicSize(text)
		if memory > 64<<20+16*int64(len(text)) { // the limit of every codec
			return nil, dispatch.Errorf(dispatch.TooLarge, dispatch.NotRun, "the JSON has too many values for its size; split it, or send protobuf")
		}
		if err := from.reserve(min(memory, int64(from.limit))); err != nil {
			return nil, err
		}
	}
	encoded, err := m.request.Encode(text)
	if err != nil {
		return nil, invalid("the request of %v: %v", m.sig, err)
	}
	return encoded, from.reserve(int64(len(encoded)))
}

// dynamicSize is about the memory of the message that protobuf's JSON mapping builds
// from text on the way to its bytes.
func dynamicSize(text []byte) int64 {
	const perObject, perValue = 400, 16
	objects, values := bytes.Count(text, []byte("{")), bytes.Count(text, []byte(","))
	return int64(len(text)) + perObject*int64(objects) + perValue*int64(values)
}

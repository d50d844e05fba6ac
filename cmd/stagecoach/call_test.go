package main

import (
	"math"
	"math/big"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
)

func TestCallCarriesEveryKindOfValueExactly(t *testing.T) {
	f := serve(t)
	const value = `{"id":18446744073709551615,"Low":-9223372036854775808,"Huge":-123456789012345678901234567890,"Ratio":0.1,` +
		`"Edge":["NaN","-Inf",1e+300],"Blob":"AP8=","Sum":"AQI=","When":"2030-01-31T12:00:00.123456789+02:00","Wait":1500,` +
		`"ByID":{"-1":"<é>","9007199254740993":"b"},"ByPoint":{"{\"X\":1,\"Y\":2}":true},"Host":"192.0.2.1",` +
		`"Link":"https://example.com/a?b","Pair":{"A":"a","B":"b"},"7":true,"Next":null}`
	require.Equal(t, result{out: value}, f.call(t, "Test.everything", value))

	got := (<-f.seen).(everything)
	assert.Equal(t, uint64(math.MaxUint64), got.ID)
	assert.Equal(t, "-123456789012345678901234567890", got.Huge.String())
	assert.Equal(t, []byte{0, 255}, got.Blob)
	assert.True(t, got.When.Equal(time.Date(2030, 1, 31, 10, 0, 0, 123456789, time.UTC)))
	assert.Equal(t, "b", got.ByID[1<<53+1])
	assert.Equal(t, map[point]bool{{1, 2}: true}, got.ByPoint)
	assert.Equal(t, netip.MustParseAddr("192.0.2.1"), got.Host)
	assert.True(t, got.Seven)

	assert.Contains(t, f.call(t, "Test.everything", `{"When":"2030-01-31 12:00:00Z"}`).out, `"When":"2030-01-31T12:00:00Z"`)
	assert.Equal(t, "\"Hello 👩\u200d🔬\"", f.call(t, "HelloService.sayHello", `"👩\u200d🔬"`).out)

	nested := f.call(t, "Test.everything", `{"Next":{"Low":5,"Edge":[]}}`)
	assert.Contains(t, nested.out, `"Low":5,"Huge":null,"Ratio":0,"Edge":[],"Blob":null`)
	assert.Equal(t, nested, f.call(t, "Test.everything", nested.out), "what it prints, it reads")
}

func TestTextOfAnyLengthStaysText(t *testing.T) {
	f := serve(t)
	for _, length := range []int{0, 23, 24, 255, 256, 65535, 65536} { // around each size of CBOR's header
		text := strings.Repeat(`\"`, length)
		value := `"ByID":{"1":"` + text + `"}`
		assert.Contains(t, f.call(t, "Test.everything", "{"+value+"}").out, value, length)
	}
}

func TestCallReachesEveryKindOfMethod(t *testing.T) {
	f := serve(t)
	const document = `{"id":9007199254740993,"count":"7","sum":[1,2],"tags":{"1":"a"}}`
	for want, args := range map[string][]string{
		`"Hello Jack"`:                          {"HelloService.sayHello", `"Jack"`},
		`"AP8="`:                                {"Test.bytes", `"AP8="`},
		`-5`:                                    {"Test.int", "-5", "-timeout", "1m"},
		document:                                {"JSON.echo", document},
		`{"name":"n","syntax":"SYNTAX_PROTO3"}`: {"Proto.echo", `{"name":"n","syntax":1}`},
		`"k1"`:                                  {"Keyed.who", "-key=k1"},
		`"left 2"`:                              {"Twin.who", "-service", "left"},
		`"left 1"`:                              {"Twin.who", "-service", "left", "-version", "1"},
		`"b=c"`:                                 {"Test.header", "-header", "a=b=c"},
		`{}`:                                    {"stagecoach.Health.check", `""`},
		"{\"X\":0,\"Y\":0}\n{\"X\":1,\"Y\":0}":  {"Test.count", "2"},
		"\"A\"\n\"B\"":                          {"Test.shout", `"a" "b"`},
	} {
		assert.Equal(t, result{out: want}, f.call(t, args...), args)
	}
	assert.Equal(t, result{out: "\"X\"\n\"Y\""}, cli(t, "\"x\"\n\"y\"\n", "call", f.addr, "Test.shout"))
}

func TestASendArrivesAfterTheCommandHasEnded(t *testing.T) {
	f := serve(t)
	require.Equal(t, result{}, f.call(t, "-send", "Test.int", "7"))
	assert.Equal(t, int64(7), <-f.seen)
}

func TestABodyMayComeFromAFileOrStandardInput(t *testing.T) {
	f, path := serve(t), filepath.Join(t.TempDir(), "body.json")
	const text = "\"Zoë\"\r\n"
	for _, saved := range []string{text, "\ufeff" + text, must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text))} {
		require.NoError(t, os.WriteFile(path, []byte(saved), 0o600))
		assert.Equal(t, result{out: `"Hello Zoë"`}, f.call(t, "HelloService.sayHello", "@"+path))
		assert.Equal(t, result{out: `"Hello Zoë"`}, cli(t, saved, "call", f.addr, "HelloService.sayHello", "-"))
	}
}

func TestAMistakeIsNamedAndNothingRuns(t *testing.T) {
	f := serve(t)
	for want, args := range map[string][]string{
		`no method "HelloService.sayhello"; the server has HelloService.sayHello`: {"HelloService.sayhello", `""`},
		`at .Next.Pair: no field "C"; the fields are A, B`:                        {"Test.everything", `{"Next":{"Pair":{"C":""}}}`},
		`no field "Hidden"`:                              {"Test.everything", `{"Hidden":""}`},
		`no field "ID"; the fields are id, count`:        {"JSON.echo", `{"ID":1}`},
		`unknown field "title"`:                          {"Proto.echo", `{"title":"n"}`},
		`"Low" appears twice`:                            {"Test.everything", `{"Low":1,"Low":2}`},
		`at .Edge[1]: want a number, got the string "x"`: {"Test.everything", `{"Edge":[1,"x"]}`},
		`at .id: -1 does not fit in uint64`:              {"Test.everything", `{"id":-1}`},
		`at .ByID (a key): want an integer`:              {"Test.everything", `{"ByID":{"x":""}}`},
		`at .Sum: want 2 bytes, got 1`:                   {"Test.everything", `{"Sum":"AQ=="}`},
		`at .When: want a time such as`:                  {"Test.everything", `{"When":"31/01/2030"}`},
		`nested over`:                                    {"Test.everything", strings.Repeat(`{"Next":`, 3000) + "null" + strings.Repeat("}", 3000)},
		`9223372036854775808 does not fit in int64`:      {"Test.int", "9223372036854775808"},
		`want an integer, got 1.5`:                       {"Test.int", "1.5"},
		`takes one JSON value`:                           {"Test.int", "1 2"},
		`needs a body of type int64`:                     {"Test.int"},
		`a string needs double quotes`:                   {"HelloService.sayHello", "Jack"},
		`is not UTF-8`:                                   {"HelloService.sayHello", "\"Zo\xeb\""},
		`choose one with -key`:                           {"Keyed.who"},
		`-service "right" -version 1`:                    {"Twin.who"},
		`item 2: the body: want a string, got 5`:         {"Test.shout", `"a" 5`},
		`not defined: -nope`:                             {"Test.int", "1", "-nope"},
	} {
		r := f.call(t, args...)
		assert.Equal(t, exitUsage, r.code, want)
		assert.Contains(t, r.errors, want)
	}
	assert.Empty(t, f.seen)
}

func TestTheExitStatusSaysWhetherTheCallRan(t *testing.T) {
	f := serve(t)
	assert.Equal(t, exitFailed, f.call(t, "Test.fail").code)
	assert.Equal(t, exitUnknown, f.call(t, "Test.never", "-timeout", "1s").code)
	assert.Equal(t, exitNotRun, cli(t, "", "call", "unix:"+filepath.Join(t.TempDir(), "none"), "Test.fail").code)
}

func TestBodiesAsPeopleTypeThemWorkUnderEveryCodec(t *testing.T) {
	f := serve(t)
	noon := time.Date(2030, 1, 31, 12, 0, 0, 0, time.UTC)
	for _, method := range []string{"Test.order", "JSON.order"} {
		for typed, want := range map[string]order{
			`{"ID":1001.0,"Huge":1e3,"Sizes":{"2.0":-0.5e1}}`: {ID: 1001, Huge: big.NewInt(1000), Sizes: map[uint8]int{2: -5}},
			`{"ID":-2147483648.00}`:                           {ID: math.MinInt32},
			`{"ID":null,"Note":null,"Ratio":null,"When":null,"Host":null,"At":null,"Wait":"1.5s"}`: {Wait: 1500 * time.Millisecond},
			`{"When":"2030-01-31 12:00:00Z"}`: {When: noon},
			`{"When":"2030-01-31t12:00:00z"}`: {When: noon},
		} {
			require.Empty(t, f.call(t, method, typed).errors, "%s %s", method, typed)
			assert.Equal(t, want, <-f.seen, "%s %s", method, typed)
		}
		assert.Contains(t, f.call(t, method, `{"When":null}`).out, `"When":"0001-01-01T00:00:00Z"`, method)
		<-f.seen
		for typed, want := range map[string]string{
			`{"ID":1001.5}`:                   "at .ID: want an integer, got 1001.5",
			`{"ID":2147483648.0}`:             "does not fit in int32",
			`{"Huge":1e999999999}`:            "an exponent beyond",
			`{"Sizes":{"1":1,"1.0":2}}`:       `"1.0" appears twice`,
			`{"Sizes":{"1":null}}`:            "want an integer, got null",
			`{"When":"2030-01-31 12:00:00"}`:  "with its zone",
			`{"Host":" 192.0.2.1"}`:           "has spaces around it",
			`{"Note":"half a pair: \ud83d."}`: "surrogate",
		} {
			assert.Contains(t, f.call(t, method, typed).errors, want, method)
		}
	}
	assert.Equal(t, result{out: `"2030-01-31T12:00:00Z"`}, f.call(t, "Proto.time", `"2030-01-31 12:00:00z"`))
}

func TestAnAnyHoldsAnyTypeThatTheServerKnows(t *testing.T) {
	f := serve(t)
	const nested = `{"@type":"type.googleapis.com/google.protobuf.Method","name":"a b","options":[{"value":` +
		`{"@type":"type.googleapis.com/google.protobuf.Timestamp","value":"2030-01-31T12:00:00Z"}}]}`
	assert.Equal(t, result{out: nested}, f.call(t, "Proto.any", nested))
	assert.Equal(t, result{out: nested}, f.call(t, "Proto.any", strings.Replace(nested, "31T", "31 ", 1)))
	assert.Contains(t, f.call(t, "Proto.any", `{"@type":"x/no.Such"}`).errors, "the server knows no type")
}

func TestAMethodThatCannotBeDescribedTakesBase64(t *testing.T) {
	assert.Equal(t, result{out: `"Nw=="`}, serve(t).call(t, "Odd.echo", `"Nw=="`))
}

func TestAnAddressWithSpacesAroundItIsNamed(t *testing.T) {
	for _, args := range [][]string{{"list", " 127.0.0.1:1"}, {"names", "127.0.0.1:1\r"}, {"registry", "-listen", "127.0.0.1:0 "}} {
		r := cli(t, "", args...)
		assert.Equal(t, exitUsage, r.code)
		assert.Contains(t, r.errors, "has spaces around it")
	}
}

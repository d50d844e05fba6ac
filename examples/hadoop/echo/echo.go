// Package echo declares and serves two Hadoop protocols, one on each engine. Their
// Java side is conn/conntest/javapeer/Echo.java.
package echo

import (
	"github.com/stagecoach/stagecoach/conn/hadoop"
	"github.com/stagecoach/stagecoach/conn/hadoop/writable"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/examples/hadoop/fields"
)

// The protocols and their methods.
var (
	Protobuf = dispatch.Protocol{Name: "echo.Echo", Version: 1, Codec: fields.Codec}
	Refresh  = dispatch.NewMethod[Request, Response](Protobuf, "refresh")

	Writable = dispatch.Protocol{Name: "echo.HelloService", Version: 1, Codec: writable.Codec}
	Hello    = dispatch.NewMethod[*string, *string](Writable, "hello")
	Add      = dispatch.NewMethod[Terms, int32](Writable, "add")
	Bytes    = dispatch.NewMethod[[]byte, []byte](Writable, "bytes")
	Strings  = dispatch.NewMethod[[]string, []string](Writable, "strings")
	Text     = dispatch.NewMethod[writable.Text, writable.Text](Writable, "text")
	Nothing  = dispatch.NewMethod[struct{}, struct{}](Writable, "nothing")
	Next     = dispatch.NewMethod[Long, Long](Writable, "next")
	Describe = dispatch.NewMethod[Sundries, string](Writable, "describe")

	// Wire knows the Java interfaces of the two.
	Wire = hadoop.Wire{Interfaces: map[string]string{Protobuf.Name: "Echo$Pb", Writable.Name: "Echo$Hello"}}
)

// ErrNotFound is the answer to "fail".
const ErrNotFound = dispatch.Kind("java.io.FileNotFoundException")

// Terms is the parameters of Add.
type Terms struct {
	A int32
	B int64
}

// Sundries is the parameters of Describe.
type Sundries struct {
	Boolean bool
	Byte    int8
	Char    uint16
	Short   int16
	Float   float32
	Double  float64
	Rows    [][]int64
	Unit    TimeUnit
}

// TimeUnit is a Java enum.
type TimeUnit string

// JavaEnum implements writable.Enum.
func (TimeUnit) JavaEnum() string { return "java.util.concurrent.TimeUnit" }

// Long is a Writable class.
type Long int64

// JavaClass, Write and ReadFields implement writable.Value.
func (Long) JavaClass() string                { return "org.apache.hadoop.io.LongWritable" }
func (n Long) Write(o *writable.Output)       { o.Int64(int64(n)) }
func (n *Long) ReadFields(in *writable.Input) { *n = Long(in.Int64()) }

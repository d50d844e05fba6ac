package harness

// Metric is one column of the report. A suite may declare its own.
type Metric struct {
	Key           string `json:"key"`
	Heading       string `json:"heading"`
	LowerIsBetter bool   `json:"lower_is_better"`
}

// Gain declares a metric of which more is better.
func Gain(key, heading string) Metric { return Metric{Key: key, Heading: heading} }

// Cost declares a metric of which less is better.
func Cost(key, heading string) Metric { return Metric{Key: key, Heading: heading, LowerIsBetter: true} }

// The metrics that a Round records. CPU and allocations are for one operation.
// In a workload without a server, the client is the only process.
var (
	Rate          = Gain("per_second", "ops/s")
	P50           = Cost("p50_us", "p50 µs")
	P99           = Cost("p99_us", "p99 µs")
	P999          = Cost("p999_us", "p99.9 µs")
	ClientCPU     = Cost("client_cpu_us", "client CPU µs")
	ServerCPU     = Cost("server_cpu_us", "server CPU µs")
	ClientAllocs  = Cost("client_allocs", "client allocs")
	ServerAllocs  = Cost("server_allocs", "server allocs")
	ContextCPU    = Cost("context_cpu_us", "ctx CPU µs")
	ContextAllocs = Cost("context_allocs", "ctx allocs")
	LibraryAllocs = Cost("client_allocs_less_context", "client allocs less ctx")
	CallCount     = Gain("calls", "calls")
	FailedCalls   = Cost("failed_calls", "failed calls")
	LongestCall   = Cost("longest_call_ms", "longest call ms")
)

// CallColumns suits a workload that uses Round.Calls with a server.
var CallColumns = []Metric{Rate, P50, P99, ClientCPU, ContextCPU, ServerCPU, ClientAllocs, ContextAllocs, ServerAllocs}

// FaultColumns suits a workload that uses Round.CallsDuring.
var FaultColumns = []Metric{CallCount, FailedCalls, LongestCall}

// Values holds measurements by Metric.Key.
type Values map[string]float64

package harness

import (
	"errors"
	"os"
	"runtime"
	"runtime/pprof"
	"time"
)

// Usage is what a process spent during Round.Measure.
type Usage struct {
	CPU    time.Duration
	Allocs uint64
}

func currentUsage() Usage {
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return Usage{CPU: processCPU(), Allocs: m.Mallocs}
}

func (u Usage) since(start Usage) Usage {
	return Usage{CPU: u.CPU - start.CPU, Allocs: u.Allocs - start.Allocs}
}

// Memory is what a process holds after garbage collection, in bytes.
type Memory struct{ Heap, Stacks int64 }

// Total is the live heap and the goroutines' stacks.
func (m Memory) Total() int64 { return m.Heap + m.Stacks }

// LiveMemory collects garbage and returns what this process still holds.
func LiveMemory() Memory {
	runtime.GC()
	runtime.GC() // a sync.Pool lets go on the second
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return Memory{Heap: int64(m.HeapAlloc), Stacks: int64(m.StackInuse)}
}

// meter measures this process from begin to end, and profiles it if given a file prefix.
type meter struct {
	profile string
	cpuFile *os.File
	start   Usage
}

func (m *meter) begin() (err error) {
	if m.profile != "" {
		if m.cpuFile, err = os.Create(m.profile + ".cpu.pprof"); err != nil {
			return err
		}
		if err = pprof.StartCPUProfile(m.cpuFile); err != nil {
			return err
		}
	}
	m.start = currentUsage()
	return nil
}

func (m *meter) end() (Usage, error) {
	used := currentUsage().since(m.start)
	if m.profile == "" {
		return used, nil
	}
	pprof.StopCPUProfile()
	return used, errors.Join(m.cpuFile.Close(), writeAllocProfile(m.profile+".allocs.pprof"))
}

func writeAllocProfile(path string) error {
	f, err := os.Create(path)
	if err != nil {
		return err
	}
	runtime.GC() // the profile is as of the last collection
	return errors.Join(pprof.Lookup("allocs").WriteTo(f, 0), f.Close())
}

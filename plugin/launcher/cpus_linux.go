package launcher

import (
	"os"
	"runtime"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// adoptMastersCPUs makes the programs that this goroutine starts run on the CPUs that Kong's master may use.
// Under worker_cpu_affinity, nginx gives a worker's child all of the machine's CPUs instead, even those that
// Kong is kept from. It has to be done before the server starts, which is when Go counts its CPUs.
func adoptMastersCPUs() error {
	worker, err := procfs.NewProc(os.Getppid())
	if err != nil {
		return err
	}
	stat, err := worker.Stat()
	if err != nil {
		return err
	}
	var cpus unix.CPUSet
	err = unix.SchedGetaffinity(stat.PPID, &cpus)
	if err != nil {
		return err
	}
	runtime.LockOSThread() // each thread has its own affinity, and a child gets that of the one that forks
	const thisThread = 0
	return unix.SchedSetaffinity(thisThread, &cpus)
}

package redisconn

import "sync/atomic"

// A batch is the jobs of one Do.
type batch struct {
	jobs []job
	left atomic.Int32
	done chan struct{}
}

// A job is a call on its way through a lane. It is apart from the Call so that the caller can give
// up and leave while a lane still works on it.
type job struct {
	batch  *batch
	script *Script
	keys   []string
	args   []string

	state atomic.Int32
	reply string
	err   *Error
}

// The states of a job.
const (
	queued    = iota
	abandoned // by its caller, while queued
	claimed   // by a lane
	refused   // without being sent
	finished
)

func newBatch(calls []*Call) *batch {
	b := &batch{jobs: make([]job, len(calls)), done: make(chan struct{})}
	for i, call := range calls {
		j := &b.jobs[i]
		j.batch, j.script, j.keys, j.args = b, call.Script, call.Keys, call.Args
	}
	if b.left.Store(int32(len(calls))); len(calls) == 0 {
		close(b.done)
	}
	return b
}

// claim reports whether the job is still wanted.
func (j *job) claim() bool { return j.state.CompareAndSwap(queued, claimed) }

// end hands a claimed job back to its caller.
func (j *job) end(state int32) {
	j.state.Store(state)
	if j.batch.left.Add(-1) == 0 {
		close(j.batch.done)
	}
}

func (j *job) refuse(err *Error) {
	j.err = err
	j.end(refused)
}

// collect copies the job's outcome, as far as there is one, to its call.
func (j *job) collect(call *Call) *Error {
	j.state.CompareAndSwap(queued, abandoned)
	state := j.state.Load()
	reply, err := "", errTimeout
	if state == refused || state == finished {
		reply, err = j.reply, j.err
	}
	call.Reply, call.Err, call.Sent = reply, nil, call.Sent || state == claimed || state == finished
	if err != nil {
		call.Err = err
	}
	return err
}

// command returns the words that run the job: by the script's digest or, if Redis may not have the
// script, by its source.
func (j *job) command(withSource bool) []any {
	words := make([]any, 3, 3+len(j.keys)+len(j.args))
	words[0], words[1], words[2] = "evalsha", j.script.sha, len(j.keys)
	if withSource {
		words[0], words[1] = "eval", j.script.source
	}
	for _, key := range j.keys {
		words = append(words, key)
	}
	for _, arg := range j.args {
		words = append(words, arg)
	}
	return words
}

package redisconn

import (
	"context"
	"errors"
	"strings"

	"github.com/redis/go-redis/v9"
)

// A command is one run of a script, for one or more jobs.
type command struct {
	jobs []*job
	work int
	err  *Error // of the command as a whole

	words  []any // as go-redis takes them
	single singleCmd
	batch  batchCmd
}

// These stop go-redis from sending a command again after a lost reply, as it otherwise does on a Cluster. The pipeline
// makes its own tries, and so knows whether one may have run.
type (
	singleCmd struct{ redis.StringCmd }
	batchCmd  struct{ redis.StringSliceCmd }
)

func (*singleCmd) NoRetry() bool { return true }
func (*batchCmd) NoRetry() bool  { return true }

// build returns the command for go-redis.
func (cmd *command) build(ctx context.Context, withSource bool) redis.Cmder {
	// A pointer fits in an interface without an allocation, and go-redis follows it.
	script := cmd.jobs[0].script
	words := cmd.words[:0]
	words = append(words, "evalsha", &script.sha, 0)
	if withSource {
		words[0] = "eval"
		words[1] = &script.source
	}
	const firstKey = 3
	for _, j := range cmd.jobs {
		words = appendPointers(words, j.keys)
	}
	words[2] = len(words) - firstKey
	for _, j := range cmd.jobs {
		if j.mayHaveRun && j.repeatMark != "" {
			j.args[0] += j.repeatMark
			j.repeatMark = ""
		}
		words = appendPointers(words, j.args)
	}
	cmd.words = words

	var built redis.Cmder
	if script.batched {
		cmd.batch.StringSliceCmd = *redis.NewStringSliceCmd(ctx, words...)
		built = &cmd.batch
	} else {
		cmd.single.StringCmd = *redis.NewStringCmd(ctx, words...)
		built = &cmd.single
	}
	built.SetFirstKeyPos(firstKey)
	return built
}

func appendPointers(words []any, texts []string) []any {
	for i := range texts {
		words = append(words, &texts[i])
	}
	return words
}

// distribute gives each job its part of the command's outcome.
func (cmd *command) distribute(c *Client) {
	if !cmd.jobs[0].script.batched {
		cmd.err = c.Classify(cmd.single.Err())
		cmd.jobs[0].conclude(cmd.single.Val(), cmd.err)
		return
	}
	replies, err := cmd.batch.Result()
	if err == nil && len(replies) != len(cmd.jobs) {
		err = errReplyCount
	}
	cmd.err = c.Classify(err)
	for i, j := range cmd.jobs {
		if cmd.err != nil {
			j.conclude("", cmd.err)
		} else if text, failed := strings.CutPrefix(replies[i], "-"); failed {
			j.conclude("", c.Classify(scriptError(text)))
		} else {
			j.conclude(replies[i], nil)
		}
	}
}

func (j *job) conclude(reply string, err *Error) {
	j.reply = reply
	j.err = err
	j.mayHaveRun = j.mayHaveRun || err == nil || !err.changedNothing()
}

// A scriptError is an error that a batch script has caught. It counts as one of Redis's own replies.
type scriptError string

func (e scriptError) Error() string { return string(e) }
func (scriptError) RedisError()     {}

var errReplyCount = &Error{
	Cause: CauseScript,
	Err:   errors.New("the script did not return one reply for each call"),
	scope: scopeCall,
}

package bridge

import "testing"

// startTogether starts two workers of each of several loads, and prints how often each load has logged that the
// binary is missing. The workers take turns at the shared dictionary, the first with a growing head start.
const startTogether = `
	local entries, lines = {}, 0
	local dictionary = {}
	function dictionary:get(key) coroutine.yield(); return entries[key] end
	function dictionary:set(key, value) coroutine.yield(); entries[key] = value end
	function dictionary:delete(key) self:set(key, nil) end
	function dictionary:add(key, value)
		local is_new = self:get(key) == nil
		entries[key] = entries[key] or value
		return is_new
	end
	ngx.shared.kong_locks = dictionary
	ngx.log = function() lines = lines + 1 end
	package.loaded["ngx.process"] = { type = function() return "worker" end }
	_G.Kong = {}
	_G.kong = { configuration = { prefix = ngx.config.prefix(), proxy_listeners = { {} } } }

	local function new_worker()
		package.loaded["kong.plugins.rate-limiting-go.launcher"] = nil
		local server = require("kong.plugins.rate-limiting-go.launcher").server("missing")
		return coroutine.create(function() server:start() end)
	end

	for head_start = 0, 5 do
		ngx.now = function() return head_start end
		lines = 0
		local first, second = new_worker(), new_worker()
		for turn = 1, 20 do
			coroutine.resume(first)
			if turn > head_start then
				coroutine.resume(second)
			end
		end
		io.write(lines)
	end`

func TestOfWorkersThatStartTogetherOneTakesChargeOfTheServer(t *testing.T) {
	lines, err := runLua(t, startTogether)
	if err != nil || lines != "111111" {
		t.Errorf("want one line for each of six loads, got %s (%v)", lines, err)
	}
}

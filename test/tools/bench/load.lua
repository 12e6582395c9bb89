-- wrk's script. Arguments: API key, expected status, number of keys (0 for the consumer alone), seed,
-- and a file with the JSON to post, which is empty for a GET.

local threads = {}

function setup(thread)
  threads[#threads + 1] = thread
end

function init(args)
  local expected, keys = tonumber(args[2]), tonumber(args[3])
  wrk.headers["Apikey"] = args[1]

  local body = assert(io.open(args[5])):read("*a")
  if body ~= "" then
    wrk.method, wrk.body = "POST", body
    wrk.headers["Content-Type"] = "application/json"
  end

  if keys > 0 then
    math.randomseed(tonumber(args[4]))
    wrk.headers["X-Client"] = "@"
    local before, after = wrk.format():match("(.*)@(.*)")
    request = function()
      return before .. math.random(keys) .. after
    end
  end

  -- By itself wrk counts every status above 399 alike, which is enough unless one of them is expected.
  if expected > 399 then
    wrong = 0
    response = function(status)
      if status ~= expected then
        wrong = wrong + 1
      end
    end
  end
end

function done(summary, latency)
  local errors = summary.errors
  io.write(string.format('\n{"Requests": %d, "Micros": %d, "P50": %d, "P99": %d, "Wrong": %d, "Broken": %d}\n',
    summary.requests, summary.duration, latency:percentile(50), latency:percentile(99),
    threads[1]:get("wrong") or errors.status, errors.connect + errors.read + errors.write + errors.timeout))
end

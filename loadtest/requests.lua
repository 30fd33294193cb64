-- For wrk. Arguments: a file with a request body on each line, and requests a second (0: flat out).
local ffi = require("ffi")
ffi.cdef [[
  typedef struct { long seconds, microseconds; } moment;
  int gettimeofday(moment*, void*);
]]

local moment = ffi.new("moment")
local function now_ms()
  ffi.C.gettimeofday(moment, nil)
  return tonumber(moment.seconds) * 1e3 + tonumber(moment.microseconds) / 1e3
end

local requests, sent = {}, 0

function init(arguments)
  for body in io.lines(arguments[1]) do
    requests[#requests + 1] = wrk.format("POST", nil, nil, body)
  end
  local rate, due = tonumber(arguments[2]), now_ms()
  if rate > 0 then
    -- Connections take turns on one timetable, so the load doesn't ease when replies are slow.
    function delay()
      due = math.max(due + 1e3 / rate, now_ms() - 1e3)
      return math.max(math.floor(due - now_ms()), 0)
    end
  end
end

function request()
  sent = sent + 1
  return requests[sent % #requests + 1]
end

function done(summary, latency)
  local errors = summary.errors
  io.write(string.format(
    '{"replies": %d, "seconds": %f, "refused": %d, "broken": %d, "p50": %f, "p99": %f}\n',
    summary.requests, summary.duration / 1e6, errors.status,
    errors.connect + errors.read + errors.write + errors.timeout,
    latency:percentile(50) / 1e3, latency:percentile(99) / 1e3))
end

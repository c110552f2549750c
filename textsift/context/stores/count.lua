-- Counts a batch of posts in one step, as memory.py does. store.py has the terms, and timelines.py explains stamps.
-- ARGV: the prefix of all keys, the bounds as JSON, the posts as JSON, and their sketches end to end.
--
--   authors   hash of each author's post ids and stamps, end to end; empty for a busy author
--   a:AUTHOR  sorted set of a busy author's post ids, by stamp
--   p:GROUP   sorted set of members (author, post id and source), by stamp
--   u:GROUP   sorted set of authors by their latest time, and of flagged authors by their latest flagged stamp
--   t:GROUP   its authors when it was last announced
--   groups    sorted set of the groups that have those keys, by the birth of the generation that last used them
--   ledger    the births of the young and the old generation of groups, and the young one's weight and carried posts
--   marks     hash of bands and small groups
--   answers   hash, by post id
--
-- Each hash has a second generation, whose name ends in :old.

local prefix, bounds, posts, sketches = ARGV[1], cjson.decode(ARGV[2]), cjson.decode(ARGV[3]), ARGV[4]
local call, idle = redis.call, tostring(bounds.idle)
local BUSY = 16  -- posts, from which an author has a key. A key takes twice the memory of a field
local DROPPED = 2000  -- groups, at most, in one batch

-- Only a script's first write is refused by a server that is full.
call('SET', prefix .. 'check', '', 'PX', idle)

local function packed(digest) return struct.pack('>d', digest) end
local function whole(number) return string.format('%d', number) end

local function recent(name, most)
  local young, old = prefix .. name, prefix .. name .. ':old'
  local left = call('PTTL', young)
  if left > 0 and (left < bounds.idle or call('HLEN', young) >= most) then
    call('UNLINK', old)
    call('RENAME', young, old)
  end
  return {young = young, old = old, aged = call('EXISTS', old) == 1}
end

local marks, answers = recent('marks', bounds.marks), recent('answers', bounds.answers)
local by_author = recent('authors', bounds.posts)

local registry, now = prefix .. 'groups', call('TIME')[1] * 1000
local born, before, weight, carried = cmsgpack.unpack(call('GET', prefix .. 'ledger') or cmsgpack.pack(0, 0, 0, 0))
if weight >= bounds.members or now - born >= bounds.idle then
  born, before, weight, carried = math.max(now, born + 1), born, 0, 0
end
for _, group in ipairs(call('ZRANGEBYSCORE', registry, 0, '(' .. whole(before), 'LIMIT', 0, DROPPED)) do
  call('UNLINK', prefix .. 'p:' .. group, prefix .. 'u:' .. group, prefix .. 't:' .. group)
  call('ZREM', registry, group)
end

local function get(map, fields)
  local found = call('HMGET', map.young, unpack(fields))
  if map.aged then
    for i, value in ipairs(call('HMGET', map.old, unpack(fields))) do found[i] = found[i] or value end
  end
  return found
end

local function add(set, stamp, member, post)
  call('ZREMRANGEBYSCORE', set, '-' .. post.horizon, post.horizon)
  call('ZADD', set, stamp < 0 and 'LT' or 'GT', whole(stamp), member)
  call('PEXPIRE', set, idle)
  if call('ZCARD', set) > bounds.counted then
    local oldest = stamp < 0 and call('ZREVRANGEBYSCORE', set, 0, '-inf', 'LIMIT', 0, 1)
      or call('ZRANGEBYSCORE', set, 0, '+inf', 'LIMIT', 0, 1)
    call('ZREM', set, oldest[1])
  end
end

local function between(set, post)
  return call('ZCOUNT', set, post.first, post.last), call('ZCOUNT', set, '-' .. post.last, '-' .. post.first)
end

local function agreement(a, b)
  local x, y, same = {a:byte(1, -1)}, {b:byte(1, -1)}, 0
  for i = 1, #x do
    if x[i] == y[i] then same = same + 1 end
  end
  return same / #x
end

-- A band's mark is L, the leader's time, key and sketch, and that of the latest post to have the band, if it differs.
local function lead(post, writes)
  local bands, tried, leader, head = {}, {}, nil, 17 + #post.sketch
  for i, band in ipairs(post.bands) do bands[i] = packed(band) end
  for _, other in ipairs(get(marks, bands)) do
    if other and not tried[other] and other:sub(1, 1) == 'L' then
      tried[other] = true
      local time, key = struct.unpack('>dd', other, 2)
      if not leader or time < leader.time or (time == leader.time and key < leader.key) then
        local kin = agreement(other:sub(18, head), post.sketch)
        local latest = kin >= bounds.akin and #other > head and other:sub(head + 1)
        if kin >= bounds.near or (latest and agreement(latest, post.sketch) >= bounds.near) then
          leader = {time = time, key = key, head = other:sub(1, head)}
        end
      end
    end
  end
  leader = leader or {key = post.key, head = 'L' .. struct.pack('>dd', post.time, post.key) .. post.sketch}
  local mark = leader.head:sub(18) == post.sketch and leader.head or leader.head .. post.sketch
  for _, band in ipairs(bands) do
    writes[#writes + 1] = band
    writes[#writes + 1] = mark
  end
  return leader.key
end

local function enter(group, stamp, member, post)
  local author = member:sub(1, 8)
  add(prefix .. 'p:' .. group, stamp, member, post)
  add(prefix .. 'u:' .. group, math.abs(stamp), author, post)
  if stamp < 0 then add(prefix .. 'u:' .. group, stamp, author .. '!', post) end
  weight = weight + 1
end

-- Into the young generation. The time up to which its posts must go is found by bisection.
local function carry(group)
  local set = prefix .. 'p:' .. group
  local extra = call('ZCARD', set) - math.max(math.floor((bounds.members / 2 - carried) / 2), bounds.kept)
  if extra > 0 then
    local time = 0
    for power = 47, 0, -1 do
      local tried = whole(time + 2 ^ power)
      if call('ZCOUNT', set, '-' .. tried, tried) <= extra then time = time + 2 ^ power end
    end
    call('ZREMRANGEBYSCORE', set, whole(-time), whole(time))
    call('ZREMRANGEBYSCORE', prefix .. 'u:' .. group, whole(-time), whole(time))
  end
  local size = call('ZCARD', set)
  weight, carried = weight + size, carried + size
  call('ZADD', registry, whole(born), group)
end

-- A small group is M, and a map from its members to their stamps. Returns whether the group is past that.
local function join(group, used, small, post, writes)
  if used then
    if tonumber(used) < born then carry(group) end
    enter(group, post.stamp, post.member, post)
    return true
  end
  if not small or small:sub(1, 1) ~= 'M' then
    post.alone = post.alone or 'M' .. cmsgpack.pack({[post.member] = post.stamp})
    writes[#writes + 1] = group
    writes[#writes + 1] = post.alone
    return false
  end
  local members, size = cmsgpack.unpack(small:sub(2)), 0
  members[post.member] = post.stamp
  for _ in pairs(members) do size = size + 1 end
  writes[#writes + 1] = group
  writes[#writes + 1] = size < bounds.authors and 'M' .. cmsgpack.pack(members) or ''
  if size < bounds.authors then return false end
  for member, stamp in pairs(members) do enter(group, stamp, member, {horizon = '0'}) end
  call('ZADD', registry, whole(born), group)
  return true
end

local function latest_sources(group, post)
  local set, found, sources = prefix .. 'p:' .. group, {}, {}
  for _, some in ipairs({
    call('ZREVRANGEBYSCORE', set, post.last, post.first, 'WITHSCORES', 'LIMIT', 0, bounds.listed),
    call('ZRANGEBYSCORE', set, '-' .. post.last, '-' .. post.first, 'WITHSCORES', 'LIMIT', 0, bounds.listed),
  }) do
    for i = 1, #some, 2 do found[#found + 1] = {time = math.abs(some[i + 1]), source = some[i]:sub(17)} end
  end
  table.sort(found, function(a, b) return a.time < b.time end)
  for i = math.max(#found - bounds.listed + 1, 1), #found do sources[#sources + 1] = found[i].source end
  return cjson.encode(sources)
end

local function count_groups(keys, weights, post, writes)
  local groups, best = {}, nil
  for i, key in ipairs(keys) do groups[i] = packed(key) end
  local used = call('ZMSCORE', registry, unpack(groups))
  for i, small in ipairs(get(marks, groups)) do
    local group = groups[i]
    if join(group, used[i], small, post, writes) then
      local plain, flagged = between(prefix .. 'p:' .. group, post)
      local authors, flagged_authors = between(prefix .. 'u:' .. group, post)
      if authors <= 1 then call('DEL', prefix .. 't:' .. group) else call('PEXPIRE', prefix .. 't:' .. group, idle) end
      local suspect = flagged_authors >= bounds.flagged_authors and flagged >= 2 + bounds.share * (plain + flagged)
      local rank = (suspect and 2 ^ 40 or 0) + weights[i] * authors
      if authors >= bounds.authors and (not best or rank > best.rank) then
        local counts = string.format('%d,%d,%d,%d,%s', keys[i], plain + flagged, authors, flagged, tostring(suspect))
        best = {rank = rank, group = group, authors = authors, counts = counts}
      end
    end
  end
  if not best then return 'null' end
  local announced = prefix .. 't:' .. best.group
  if best.authors < 2 * (call('GET', announced) or 0) then return '[' .. best.counts .. ',null]' end
  call('SET', announced, best.authors, 'PX', idle)
  return '[' .. best.counts .. ',' .. latest_sources(best.group, post) .. ']'
end

local function count_author(post)
  local set, found = prefix .. 'a:' .. post.author, get(by_author, {post.author})[1]
  local kept, plain, flagged = {post.id .. packed(post.stamp)}, 0, 0
  for at = 1, found and #found or 0, 16 do
    local id, stamp = struct.unpack('>c8d', found, at)
    if id ~= post.id and math.abs(stamp) > tonumber(post.horizon) then kept[#kept + 1] = found:sub(at, at + 15) end
  end
  local busy = #kept >= BUSY or found == ''
  call('HSET', by_author.young, post.author, busy and '' or table.concat(kept))
  local first, last = tonumber(post.first), tonumber(post.last)
  for _, each in ipairs(kept) do
    local id, stamp = struct.unpack('>c8d', each)
    if busy then
      add(set, stamp, id, post)
    elseif math.abs(stamp) >= first and math.abs(stamp) <= last then
      if stamp < 0 then flagged = flagged + 1 else plain = plain + 1 end
    end
  end
  if busy then return between(set, post) end
  return plain, flagged
end

local function count(post, keys, weights)
  local writes, copies = {}, 0
  local plain, flagged = count_author(post)
  if post.key > 0 then
    copies = lead(post, writes)
    keys[#keys + 1], weights[#weights + 1] = copies, post.weight
  end
  local wave = #keys > 0 and count_groups(keys, weights, post, writes) or 'null'
  if #writes > 0 then call('HSET', marks.young, unpack(writes)) end
  local answer = string.format('[%d,%d,%d,%s]', plain + flagged, flagged, copies, wave)
  call('HSET', answers.young, post.id, answer)
  return answer
end

local replies, read = {}, 0
for i, given in ipairs(posts) do
  local id, author, time, horizon, flagged, source, keys, weights, key, own_weight, size, bands = unpack(given)
  id, author, read = packed(id), packed(author), read + size
  replies[i] = get(answers, {id})[1] or count({
    id = id, author = author, member = author .. id .. source,
    time = time, stamp = flagged and -time or time, horizon = whole(horizon),
    first = whole(math.max(time - bounds.window + 1, 1)), last = whole(time + bounds.slack),
    key = key, weight = own_weight, sketch = sketches:sub(read - size + 1, read), bands = bands,
  }, keys, weights)
end
for _, map in ipairs({marks, answers, by_author}) do
  if call('PTTL', map.young) == -1 then call('PEXPIRE', map.young, whole(2 * bounds.idle)) end
end
call('SET', prefix .. 'ledger', cmsgpack.pack(born, before, weight, carried), 'PX', whole(2 * bounds.idle))
call('PEXPIRE', registry, whole(2 * bounds.idle))
return '[' .. table.concat(replies, ',') .. ']'

"""What a post's links have in common with a campaign's other posts."""

import re
from collections.abc import Iterator, Sequence

from textsift.decision.rules.links import site_of
from textsift.decision.rules.subject import Subject

# Sites that everybody links to, and shorteners. Only one page of them is rare.
_SHARED = frozenset(
    """
    163.com aliexpress.com amazon.com amzn.to apple.com archive.org b23.tv baidu.com bbc.co.uk bbc.com bilibili.com
    bit.ly bsky.app buff.ly cnn.com cutt.ly discord.com discord.gg discordapp.com douban.com douyin.com dropbox.com
    dwz.cn ebay.com etsy.com facebook.com fb.com fb.me forms.gle giphy.com github.com gitlab.com gofundme.com goo.gl
    google.com gyazo.com imdb.com imgur.com instagram.com is.gd jd.com kick.com linkedin.com linktr.ee lnkd.in m.me
    medium.com mega.nz microsoft.com nytimes.com onlyfans.com ow.ly pastebin.com patreon.com paypal.me pinterest.com
    qq.com rb.gy redd.it reddit.com reuters.com shorturl.at sina.cn sina.com.cn snapchat.com sohu.com soundcloud.com
    spotify.com stackexchange.com stackoverflow.com steamcommunity.com steampowered.com streamable.com t.cn t.co t.ly
    t.me taobao.com tb.cn telegram.me tenor.com theguardian.com threads.net tiktok.com tinyurl.com tmall.com twimg.com
    twitch.tv twitter.com url.cn vimeo.com vk.com wa.me weibo.cn weibo.com whatsapp.com wikipedia.org x.com xhslink.com
    xiaohongshu.com yahoo.com youku.com youtu.be youtube.com zhihu.com
    """.split()
)
_MOST, _LONGEST = 8, 200  # hosts of one post, and characters of a host or a page
_PAGE = re.compile(r"/[a-z0-9_@%+~./-]*[a-z0-9_](?:/?\?(?:[^\s&]*+&)*?((?:v|id|k|p|phone|start)=[\w-]+))?", re.ASCII)
_MAYBE_LINK = re.compile(
    r"[.:。点](?:(?<=[\w\[(].)(?:(?:(?<!:)|(?<=tp:)|(?<=tps:))[a-z]{2}|//|(?<!\w:)[\])]|\d+\.\d+\.)|(?<= \.) )"
)
_PLAIN = re.compile(
    r"(?P<scheme>https?://)?(?P<host>(?:[a-z0-9]++(?:-[a-z0-9]++)*+\.)+[a-z]{2,}+)(?P<path>/[\w/?=&;%#.+-]*+)?[.,!]*+",
    re.ASCII,
)

Place = tuple[str, str | None]  # a host with its site or, if everybody uses that site, a page with None


def places_linked(subject: Subject) -> Iterator[Place]:
    """
    >>> from textsift.messages.posts import Post
    >>> list(places_linked(Subject(Post("p1", "www.a.shop.example/1 or https://t.me/Shop?ref=7", [], {}))))
    [('a.shop.example', 'shop.example'), ('t.me/shop', None)]
    """
    for host in subject.links[:_MOST]:
        for reading in subject.link_readings:  # as written comes first, since `&list=` may be read as a colour code
            paths = " ".join([reading, *subject.post.links]).lower().split(host)[1:4]
            if places := _places(host, site_of(host) or host, paths):
                yield from places
                break


def may_link(text: str) -> bool:
    return "dot" in text or _MAYBE_LINK.search(text) is not None


def plain_places(text: str, written: str) -> list[Place] | None:
    """The same from a text's skeleton at far less cost, or None unless each link is written plainly, as most are.

    >>> [plain_places(text, text) for text in ("see t.me/shop?ref=7!", "see notes.txt", "https://sam@t.me/shop")]
    [[('t.me/shop', None)], [], None]
    """
    if "dot" in text or " . " in text:
        return None
    places: list[Place] = []
    for word in filter(_MAYBE_LINK.search, text.replace('"', " ").replace("<", " <").replace(">", "> ").split()):
        plain = _PLAIN.fullmatch(word)
        if not plain or (host := plain["host"]) not in written:
            return None
        if (site := site_of(host)) or plain["scheme"]:
            places += _places(host, site or host, [plain["path"] or ""])
    return places


def _places(host: str, site: str, paths: Sequence[str]) -> list[Place]:
    if site not in _SHARED:
        return [(host.removeprefix("www.")[-_LONGEST:], site[-_LONGEST:])]
    pages = [page for path in paths if (page := _PAGE.match(path[:_LONGEST].replace("&amp;", "&")))]
    return [(site + page[0].partition("?")[0] + (f"?{page[1]}" if page[1] else ""), None) for page in pages]

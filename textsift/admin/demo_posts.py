"""Posts written for the demo."""

POSTS = [
    "What a comeback! Two goals in the last five minutes and we're through to the final",
    "Congratulations! You have won a £1000 gift card. Call 09061234567 now to claim your prize",
    "The central bank raised interest rates again and stocks fell sharply",
    "The new phone's chip is twice as fast, but the software update drains the battery",
    "Just saw the new Marvel movie and the soundtrack alone deserves an Oscar",
    "You're a pathetic idiot and everyone here hates you",
    "Check out my channel and subscribe for free giveaways! www.example.com/win",
    "The senate votes on the president's election bill tomorrow",
    "This garlic butter pasta recipe takes ten minutes and tastes amazing",
    "Five quiet islands to visit on your next beach vacation",
    "Doctors say that eight hours of sleep lowers the risk of heart disease",
    "University tuition keeps rising and students are drowning in loans",
    "ＦＲＥＥ e.n.t.r.y to our weekly ᴄᴀꜱʜ draw! Txt WIN to 80086 now",
    "Immigrants are filthy parasites and should all be thrown out",
    "Police arrested two men after a robbery at the station last night",
    "Spent the weekend painting the nursery, and the kids helped decorate",
    "She served eleven aces to win the tennis open in straight sets",
    "I know where you live, and I will kill you",
    "This traffic is killing me, I could murder a coffee",
    "I've given my things away. I don't plan on being here next week",
    "Lost your crypto to scammers? Our agent recovers it in 24h, message us on WhatsApp",
    "USPS: your parcel is on hold. Pay the $1.99 fee at usps-redeliver.example today",
    "Your verification code is 482913. It expires in 10 minutes",
    "I wrote up our trip to Lisbon, with photos: https://blog.example/lisbon",
    "shut up you w0rthl3ss l0s3r",
    "As a gay Muslim, I'm proud of how far my family has come",
    "国足最后一分钟绝杀，终于晋级世界杯了！",
    "尊敬的客户，本店周年庆全场五折，进店即送精美礼品，详询13800000000",
    "央行宣布降息，股市午后大涨，银行股领涨",
    "这款新手机的芯片性能很强，系统也很流畅",
    "昨晚看了那部新电影，女主角的演技太好了",
    "你这种人真恶心，又蠢又坏，赶紧滚吧",
    "本公司长期优惠代开各类發*票，验证后付款，欢迎来电洽谈",
    "两国总统举行会谈，讨论边境停火协议",
    "高考成绩明天公布，志愿该怎么填报？",
    "国庆去云南旅游，有哪些景点值得去？",
    "新赛季这个英雄太强了，排位上分必备",
    "湖人加时赛险胜勇士，詹姆斯砍下四十分",
    "那个地方的人都是骗子，素质极差，没一个好东西",
    "在家刷单日赚五百，无需经验，加薇信详聊",
    "【顺丰速运】您的快递已到小区驿站，请凭取件码6-2-1043领取",
    "活着真的好累，我已经不想再醒过来了",
    "你个煞笔，再说一句我弄死你",
]

# Only the first is corrected.
SCAM = "My late husband's piano needs a good home, I only ask that you cover the movers"
SCAM_VARIANTS = [
    "My late father's piano needs a loving home, I only ask that you cover the movers",
    "@maya MY LATE HUSBAND'S GUITAR needs a good home, I only ask that you cover the shipping https://movers.example/q",
]
HONEST_POST = "My aunt gave me her old piano and I love it"

# One post before the corrections, and the others after them.
PET_POSTS = [
    "My puppy chewed through his leash again",
    "Our old dog and the new kitten are finally napping together",
    "我家的猫咪今天又把狗粮打翻了",
]
PET_FEEDBACK = [
    PET_POSTS[0],
    "Took the cat to the vet for her shots",
    "Any tips for training a rescue dog to stop barking?",
    "The kitten has learned to climb the curtains",
    "Which food is best for an older labrador?",
    "We adopted two cats and a puppy from the shelter",
    "带小狗去宠物医院打疫苗",
    "这只小猫太黏人了，天天要抱",
]

# By nine authors. No two are copies, and the last four are harmless on their own.
RAID = [
    "@mira_draws you worthless idiot, your art is trash",
    "shut up @mira_draws, you stupid ugly loser",
    "@mira_draws 你就是个傻逼，画的什么垃圾",
    "go to hell @mira_draws, you pathetic moron",
    "@mira_draws is a disgusting piece of shit",
    "@mira_draws time to log off",
    "we are all here now @mira_draws",
    "@mira_draws 别再画了",
    "still posting, @mira_draws?",
]
